// The sizes and time limits that differ from task to task, as with -n %{ranks}.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/session/sweep/items.h"

namespace rankd {

// An option whose value has placeholders. The sweep's spec has a stand-in for the value.
struct SizePattern {
  enum class Kind { kRanks, kCpusPerRank, kGpusPerRank, kTimeout };

  Kind kind = Kind::kRanks;
  // The option as the user wrote it, and its value.
  std::string spelling;
  std::string text;
  // The programs that the value is for. A number of cores or GPUs goes into each one's own layout,
  // if it has one. If the first program is among them, it also goes into the job's layout.
  std::vector<int> apps;
};

// Owns the patterns, and knows which tasks have the same shape: the same numbers of ranks, cores
// and GPUs. Shapes are numbered from 0.
class TaskSizes {
 public:
  // Checks the values of every task. `ending` is the sweep's.
  static Result<TaskSizes> read(std::vector<SizePattern> patterns, const Items& items,
                                const v1::Ending& ending);

  const std::vector<SizePattern>& patterns() const { return patterns_; }
  // Whether any option but --timeout has placeholders.
  bool have_shapes() const { return !shapes_.empty(); }
  uint32_t shape_count() const { return shape_count_; }
  uint32_t shape_of(uint32_t task) const { return shapes_.empty() ? 0 : shapes_[task]; }
  // The task with the longest time limit, if the limits differ.
  std::optional<uint32_t> longest_task() const { return longest_task_; }

  void apply(const TaskValues& values, v1::JobSpec& spec) const;
  // "-n 8 --cpus-per-rank 2".
  std::string describe(const TaskValues& values) const;

 private:
  std::vector<SizePattern> patterns_;
  std::vector<uint32_t> shapes_;
  uint32_t shape_count_ = 1;
  std::optional<uint32_t> longest_task_;
};

}  // namespace rankd
