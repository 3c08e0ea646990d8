#include "lib/report/stack_text.h"

#include <algorithm>
#include <map>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/model/job/sample.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

constexpr size_t kWidestLabel = 64;
constexpr size_t kLongestHostsShown = 40;

using StackGroup = std::vector<const v1::Stack*>;

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string name_function(const v1::Frame& frame) {
  if (!frame.function().empty()) return frame.function();
  if (frame.module().empty()) return "??";
  if (frame.offset() == 0) return fmt::format("?? in {}", base_name(frame.module()));
  return fmt::format("{}+{:#x}", base_name(frame.module()), frame.offset());
}

std::string name_line(const v1::Frame& frame) {
  return frame.file().empty() ? "" : fmt::format("{}:{}", base_name(frame.file()), frame.line());
}

RankSet ranks_of(const StackGroup& stacks) {
  RankSet ranks;
  for (const v1::Stack* stack : stacks) ranks |= RankSet::parse(stack->ranks()).value_or(RankSet());
  return ranks;
}

class StackTree {
 public:
  // The stacks must all be of the same thread in their ranks.
  StackTree(const StackGroup& stacks, int indent) : size_(ranks_of(stacks).size()) {
    add_branches(stacks, 0, indent, false, {});
  }

  std::string text(const RankNamer& name) const {
    size_t width = 0;
    size_t largest_group = 0;
    for (const Line& line : lines_) {
      if (!line.ranks.empty()) width = std::max(width, std::min(line.label.size(), kWidestLabel));
      if (line.is_leaf) largest_group = std::max(largest_group, line.ranks.size());
    }
    std::string text;
    for (const Line& line : lines_) {
      if (line.ranks.empty()) {
        text += line.label + "\n";
        continue;
      }
      const size_t count = line.ranks.size();
      const bool differs = line.is_leaf && 2 * count <= largest_group && 3 * count <= size_;
      text += fmt::format("{:{}}    {}", line.label, width, name(line.ranks));
      if ((differs || count == 1) && !line.hosts.empty() && line.hosts.size() <= kLongestHostsShown)
        text += " on " + printable(line.hosts);
      text += !differs ? "\n" : count == 1 ? "  <- differs\n" : "  <- differ\n";
    }
    return text;
  }

 private:
  struct Line {
    std::string label;
    // Empty where the branch has the same ranks as one that is shown further in or out.
    RankSet ranks;
    std::string hosts;
    bool is_leaf = false;
  };

  // Adds the branches below `depth`. The stacks have the same functions above that depth. With
  // `by_call_site`, they differ in the line from which the last common function makes its call.
  void add_branches(const StackGroup& stacks, int depth, int indent, bool by_call_site,
                    const RankSet& above) {
    // By function and call site. A stack that ends here has no function.
    std::map<std::pair<std::string, std::string>, StackGroup> groups;
    for (const v1::Stack* stack : stacks) {
      groups[{depth < stack->frames_size() ? name_function(stack->frames(depth)) : "",
              by_call_site ? name_line(stack->frames(depth - 1)) : ""}]
          .push_back(stack);
    }
    std::vector<std::pair<RankSet, const decltype(groups)::value_type*>> branches;
    branches.reserve(groups.size());
    for (const auto& group : groups) branches.emplace_back(ranks_of(group.second), &group);
    std::ranges::sort(branches, [](const auto& left, const auto& right) {
      const size_t left_size = left.first.size();
      const size_t right_size = right.first.size();
      return left_size != right_size ? left_size > right_size : left.first < right.first;
    });
    for (const auto& [ranks, group] : branches) {
      const auto& [function, call_site] = group->first;
      add_branch(function, call_site, group->second, depth, indent, ranks, above);
    }
  }

  void add_branch(const std::string& function, const std::string& call_site,
                  const StackGroup& stacks, int depth, int indent, const RankSet& ranks,
                  const RankSet& above) {
    std::string label = call_site.empty() ? "in its own code" : "at " + call_site;
    bool has_one_line = true;
    if (!function.empty()) {
      const std::string line = name_line(stacks.front()->frames(depth));
      has_one_line = std::ranges::all_of(
          stacks, [&](const v1::Stack* stack) { return name_line(stack->frames(depth)) == line; });
      label = function + (has_one_line && !line.empty() ? " (" + line + ")" : "") +
              (call_site.empty() ? "" : ", called at " + call_site);
    }
    const bool is_leaf = has_one_line && std::ranges::all_of(stacks, [&](const v1::Stack* stack) {
                           return stack->frames_size() <= depth + 1;
                         });
    const bool starts_subtree = stacks.size() > 1 && depth > 0 && ranks != above;
    lines_.push_back({std::string(2 * size_t(indent), ' ') + printable(label),
                      is_leaf || starts_subtree ? ranks : RankSet(),
                      is_leaf && stacks.size() == 1 ? stacks.front()->hosts() : "", is_leaf});
    if (!is_leaf) add_branches(stacks, depth + 1, indent + 1, !has_one_line, ranks);
  }

  size_t size_;
  std::vector<Line> lines_;
};

}  // namespace

// A rank that leaves early, as after an exception in Python, waits in MPI_Finalize for ranks that
// wait for it.
std::string describe_early_finalizers(const v1::Stacks& stacks) {
  StackGroup first_threads;
  for (const v1::Stack& stack : stacks.stacks()) {
    if (stack.thread().empty()) first_threads.push_back(&stack);
  }
  StackGroup finalizing;
  std::ranges::copy_if(first_threads, std::back_inserter(finalizing), [](const v1::Stack* stack) {
    return std::ranges::count(stack->frames(), std::string("MPI_Finalize"), &v1::Frame::function) >
           0;
  });
  const RankSet early = ranks_of(finalizing);
  const RankSet others = ranks_of(first_threads) - early;
  if (early.empty() || others.empty()) return {};
  return fmt::format(
      "{} {} in MPI_Finalize, and {} {} not; look for an early exit or an exception\n",
      name_ranks(early), early.size() == 1 ? "waits" : "wait", name_ranks(others),
      others.size() == 1 ? "does" : "do");
}

std::string describe_unsampled(const v1::Unsampled& left, const RankNamer& name) {
  const bool names_hosts = !left.hosts().empty() && left.hosts().size() <= kLongestHostsShown;
  return name(RankSet::parse(left.ranks()).value_or(RankSet())) +
         printable(fmt::format("{}: {}", names_hosts ? " on " + left.hosts() : "", left.reason()));
}

std::string describe_stack_trees(const v1::Stacks& stacks, const RankNamer& name) {
  std::map<std::string, StackGroup> by_thread;
  for (const v1::Stack& stack : stacks.stacks()) by_thread[stack.thread()].push_back(&stack);
  std::string text;
  for (const auto& [thread, group] : by_thread) {
    if (!thread.empty()) text += fmt::format("thread \"{}\"\n", printable(thread));
    text += StackTree(group, thread.empty() ? 0 : 1).text(name);
  }
  return text;
}

std::string describe_stacks(const v1::Stacks& stacks) {
  std::string text = describe_stack_trees(stacks, name_ranks) + describe_early_finalizers(stacks);
  for (const v1::Unsampled& left : stacks.unsampled())
    text += "no stack of " + describe_unsampled(left) + "\n";
  return text;
}

std::string describe_crashes(const JobRecord& job, std::string_view program) {
  if (!job.spec().ending().stack_traces()) return {};
  SampleSum sum;
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    const v1::RankEnd& end = job.end(rank);
    if (!end.has_crash() || (end.outcome() == v1::OUTCOME_EXITED && end.code() == 0)) continue;
    RankSet one;
    one.insert(rank);
    sum.add(end.crash(), one);
  }
  std::string text;
  if (const RankSet crashed = sum.ranks(); !crashed.empty()) {
    v1::Stacks stacks;
    *stacks.mutable_stacks() = sum.to_message().stacks();
    text = message_line(program, name_ranks_and_hosts(job, crashed) + " crashed here:") +
           describe_stacks(stacks);
  }
  for (const JobRecord& child : job.spawned())
    text += describe_crashes(child, fmt::format("{}: spawned job {}", program, child.id().value));
  return text;
}

std::string describe_recorded_stacks(const JobRecord& job, std::string_view program) {
  if (!job.stacks()) return {};
  return message_line(program, "where the ranks were at the time limit:") +
         describe_stacks(*job.stacks());
}

}  // namespace rankd
