#include "client/rankctl/sweep_ranks.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "lib/report/last_words.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

constexpr size_t kLongestItemInLine = 60;
constexpr size_t kMostGroupsNamed = 4;

}  // namespace

SweepRanks::SweepRanks(std::span<const TaskSample> samples) : samples_(samples) {
  for (const TaskSample& sample : samples) firsts_.push_back(firsts_.back() + sample.job.size());
}

Rank SweepRanks::number(const TaskSample& sample, Rank rank) const {
  return Rank(firsts_[&sample - samples_.data()] + rank.value);
}

RankSet SweepRanks::numbers(const TaskSample& sample, const std::string& ranks) const {
  RankSet numbers;
  for (const IdRange& range : parse_id_ranges(ranks).value_or(std::vector<IdRange>())) {
    if (range.last < sample.job.size())
      numbers.insert(number(sample, Rank(range.first)), number(sample, Rank(range.last)));
  }
  return numbers;
}

SweepRanks::Member SweepRanks::member(Rank number) const {
  const size_t at = std::ranges::upper_bound(firsts_, number.value) - firsts_.begin() - 1;
  return {samples_[at], Rank(number.value - firsts_[at])};
}

TaskSet SweepRanks::tasks_of(const RankSet& numbers) const {
  TaskSet tasks;
  for (const Rank number : numbers) tasks.insert(TaskNumber(member(number).sample.task()));
  return tasks;
}

std::string SweepRanks::name(const RankSet& numbers) const {
  std::map<const TaskSample*, RankSet> by_job;
  for (const Rank number : numbers) {
    const Member one = member(number);
    by_job[&one.sample].insert(one.rank);
  }
  const auto inner_jobs = std::ranges::count_if(by_job | std::views::keys, &TaskSample::is_inner);
  // Tasks are grouped by the words that come before "task", which are none for a whole task.
  std::map<std::string, TaskSet> groups;
  for (const auto& [sample, ranks] : by_job) {
    std::string part = ranks.size() == sample->job.size() ? "" : name_ranks(ranks) + " of ";
    if (sample->is_inner)
      part += inner_jobs == 1 ? fmt::format("job {} in ", sample->job.job()) : "a job in ";
    groups[part].insert(TaskNumber(sample->task()));
  }
  std::vector<std::string> parts;
  for (const auto& [part, tasks] : groups | std::views::take(kMostGroupsNamed))
    parts.push_back(part + (tasks.size() == 1 ? "task " : "tasks ") + short_list(tasks));
  if (groups.size() > kMostGroupsNamed)
    parts.push_back(fmt::format("... ({} in all)", counted(numbers.size(), "rank")));
  const std::string text = fmt::to_string(fmt::join(parts, "; "));
  const std::string item = by_job.size() == 1 ? by_job.begin()->first->job.task().item() : "";
  return item.empty() ? text : fmt::format("{} ({})", text, printable(shorten_item(item)));
}

std::string shorten_item(const std::string& item) { return shortened(item, kLongestItemInLine); }

void add_task(Markup& json, const v1::Task& task) {
  json.number("task", static_cast<int64_t>(task.index()));
  if (!task.item().empty()) json.text("item", task.item());
}

void add_sampled_tasks(Markup& json, uint64_t sweep, std::span<const TaskSample> samples) {
  json.text("sweep", std::to_string(sweep));
  json.begin_list("tasks");
  for (const TaskSample& sample : samples) {
    json.begin_object("");
    add_task(json, sample.job.task());
    json.text("job", std::to_string(sample.job.job()));
    if (sample.is_inner) json.flag("inner", true);
    json.end();
  }
  json.end();
}

}  // namespace rankd
