#include "lib/report/wording.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>

#include "lib/base/core/text.h"
#include "lib/base/core/time.h"
#include "lib/base/os/signals.h"
#include "lib/base/sets/host_list.h"

namespace rankd {
namespace {

constexpr size_t kPieceBytes = 64 << 10;
constexpr size_t kMaxHostListLength = 80;

bool needs_no_quotes(char letter) {
  return !std::string_view(" !\"#$&'()*;<>?[\\]^`|~").contains(letter);
}

std::string quote_word(const std::string& word) {
  const bool is_plain = printable(word) == word;
  if (is_plain && !word.empty() && std::ranges::all_of(word, needs_no_quotes)) return word;
  if (is_plain && !word.contains('\'')) return "'" + word + "'";
  std::string quoted = "$'";
  for (const char letter : word) {
    if (static_cast<uint8_t>(letter) < 0x20 || static_cast<uint8_t>(letter) >= 0x7f) {
      quoted += fmt::format("\\{:03o}", static_cast<uint8_t>(letter));
      continue;
    }
    if (letter == '\'' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + "'";
}

}  // namespace

std::string enum_word(std::string_view name, std::string_view prefix) {
  if (name.empty()) return "unknown";
  std::string word = to_lower(name.substr(prefix.size()));
  std::ranges::replace(word, '_', '-');
  return word;
}

std::string outcome_word(v1::Outcome outcome) {
  return enum_word(v1::Outcome_Name(outcome), "OUTCOME_");
}

std::string state_word(v1::JobState state) {
  return enum_word(v1::JobState_Name(state), "JOB_STATE_");
}

std::string policy_word(v1::MemoryPolicy policy) {
  return enum_word(v1::MemoryPolicy_Name(policy), "MEMORY_POLICY_");
}

std::string name_outcome(const v1::RankEnd& end) {
  std::string name = outcome_word(end.outcome());
  if (end.outcome() == v1::OUTCOME_SIGNALED) {
    name += " " + signal_name(static_cast<int>(end.signal()));
  } else if (end.has_code() && end.outcome() != v1::OUTCOME_STOPPED) {
    name += " " + std::to_string(end.code());
  }
  return end.out_of_memory() ? name + " (out of memory)" : name;
}

std::string utc_time(int64_t time_ns, int digits) {
  time_ns = std::max<int64_t>(time_ns, 0);
  return fmt::format("{:%FT%T}.{:.{}}Z", fmt::gmtime(time_ns / kSecond),
                     fmt::format("{:09}", time_ns % kSecond), digits);
}

std::string short_list(const RangeSet& ids, size_t max_ranges) {
  if (ids.ranges().size() <= max_ranges) return ids.to_string();
  RankSet head;
  for (size_t index = 0; index < max_ranges; ++index) {
    head.insert(Rank(ids.ranges()[index].first), Rank(ids.ranges()[index].last));
  }
  return fmt::format("{},... ({} in all)", head.to_string(), ids.size());
}

std::string name_ranks(const RankSet& ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + short_list(ranks);
}

std::string name_hosts(const JobRecord& job, const std::vector<uint32_t>& nodes) {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const uint32_t node : nodes)
    names.push_back(job.plan().nodes(static_cast<int>(node)).host());
  std::string list = compress_host_list(names);
  constexpr size_t kShown = 3;
  if (list.size() <= kMaxHostListLength || names.size() <= kShown) return list;
  return fmt::format("{} and {}", compress_host_list(std::span(names).first(kShown)),
                     counted(names.size() - kShown, "more host"));
}

std::string name_ranks_and_hosts(const JobRecord& job, const RankSet& ranks) {
  std::vector<bool> involved(job.plan().nodes_size());
  for (const Rank rank : ranks) involved[job.place(rank).node] = true;
  std::vector<uint32_t> nodes;
  for (uint32_t node = 0; node < involved.size(); ++node) {
    if (involved[node]) nodes.push_back(node);
  }
  return name_ranks(ranks) + " on " + name_hosts(job, nodes);
}

std::string name_process(const v1::RankStatus& rank) {
  const std::string pid = rank.has_start() ? fmt::format(" (pid {})", rank.start().pid()) : "";
  return fmt::format("rank {} on {}{}", rank.rank(), rank.host(), pid);
}

std::string quote_words(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + quote_word(word);
  return line;
}

Result<RankCommand> RankArguments::command(const v1::RankStatus& rank) const {
  if (!table_) return Failure(table_.error());
  const Rank id(rank.rank());
  const JobRecord::Place place = job_.place(id);
  const v1::NodePlan& node = job_.plan().nodes(static_cast<int>(place.node));
  const RankContext context{
      .rank = id,
      .local_rank = place.local_rank,
      .size = job_.size(),
      .local_size = static_cast<uint32_t>(node.ranks_size()),
      .node = place.node,
      .app = rank.app(),
      .host = rank.host(),
      .job = job_.id(),
      .port = rank.start().port(),
  };
  return table_->command_for(context);
}

std::vector<std::string> RankArguments::of(const v1::RankStatus& rank) const {
  if (Result<RankCommand> known = command(rank)) return std::move(known->argv);
  if (rank.app() >= static_cast<uint32_t>(job_.spec().apps_size())) return {};
  const auto& written = job_.spec().apps(static_cast<int>(rank.app())).argv();
  return {written.begin(), written.end()};
}

TextBuffer& TextBuffer::operator<<(std::string_view piece) {
  text_ += piece;
  if (text_.size() >= kPieceBytes) flush();
  return *this;
}

void TextBuffer::flush() {
  if (!text_.empty()) sink_(text_);
  text_.clear();
}

}  // namespace rankd
