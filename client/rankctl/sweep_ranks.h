#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "client/rankctl/sweep_sample.h"
#include "lib/report/markup.h"

namespace rankd {

// Numbers the ranks of all sampled tasks in one sequence, so that the views of one job can show
// them, and turns those numbers back into tasks and ranks. The samples must outlive it.
class SweepRanks {
 public:
  struct Member {
    const TaskSample& sample;
    Rank rank;
  };

  explicit SweepRanks(std::span<const TaskSample> samples);

  std::span<const TaskSample> samples() const { return samples_; }
  // The number of a rank of `sample`, which is one of samples().
  Rank number(const TaskSample& sample, Rank rank) const;
  // The same for an id list. Ranks that the job does not have are left out.
  RankSet numbers(const TaskSample& sample, const std::string& ranks) const;
  Member member(Rank number) const;

  TaskSet tasks_of(const RankSet& numbers) const;
  // "tasks 0-3", "job 9 in task 4 (water.inp)", or "rank 0 of tasks 5-6; ranks 1-3 of task 7".
  std::string name(const RankSet& numbers) const;

 private:
  std::span<const TaskSample> samples_;
  // The number of each sample's rank 0, and last the count of all ranks.
  std::vector<uint32_t> firsts_{0};
};

// The start of a task's item, for a line of text.
std::string shorten_item(const std::string& item);

// Writes the fields `task` and `item` of a job that is a task. An item that the caller may not see
// is left out.
void add_task(Markup& json, const v1::Task& task);

// Writes the root's fields `sweep` and `tasks`.
void add_sampled_tasks(Markup& json, uint64_t sweep, std::span<const TaskSample> samples);

}  // namespace rankd
