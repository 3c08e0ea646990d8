#pragma once

#include <cstdint>
#include <deque>
#include <set>
#include <string>

#include "rankd/v1/job.pb.h"

namespace rankd {

// How a task's last attempt ended. A sweep keeps one for each task, so it is small.
struct TaskRecord {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  // The CPU time and the peaks of memory, each summed over the ranks. Both are 0 if unknown.
  uint64_t cpu_ns = 0;
  uint64_t peak_memory_bytes = 0;
  // A host list, which the table owns. Null for a task that has not run.
  const std::string* hosts = nullptr;
  uint16_t attempts = 0;
  uint8_t exit_code = 0;
  // The sweep stopped the task, which has therefore neither succeeded nor failed.
  bool is_stopped = false;

  bool has_usage() const { return cpu_ns != 0 || peak_memory_bytes != 0; }
  bool has_succeeded() const { return attempts > 0 && !is_stopped && exit_code == 0; }
  bool has_failed() const { return attempts > 0 && !is_stopped && exit_code != 0; }
};

// The records of a sweep's tasks. Its memory grows only up to the highest task that has ended.
class TaskTable {
 public:
  explicit TaskTable(uint32_t size) : size_(size) {}
  TaskTable(const TaskTable&) = delete;

  uint32_t size() const { return size_; }
  TaskRecord operator[](uint32_t task) const {
    return task < records_.size() ? records_[task] : TaskRecord();
  }
  void set(uint32_t task, TaskRecord record, const std::string& hosts);

  uint32_t succeeded() const { return succeeded_; }
  uint32_t failed() const { return failed_; }
  // Applies the exit policy to the failed tasks' codes, with tasks in the place of ranks.
  int exit_code(v1::ExitPolicy policy) const;

 private:
  uint32_t size_;
  std::deque<TaskRecord> records_;
  std::set<std::string> host_lists_;
  uint32_t succeeded_ = 0;
  uint32_t failed_ = 0;
};

}  // namespace rankd
