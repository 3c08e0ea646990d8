// The file of --journal, in which a sweep records each task that has finished.
// docs/reference/sweeps.md defines the format.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "lib/loop/worker.h"
#include "lib/sweep/items.h"
#include "lib/sweep/task_table.h"

namespace rankd {

class SweepJournal {
 public:
  // Locks the file, makes it if it is new, and enters the tasks that have succeeded in the table.
  // It changes nothing in a file that it refuses.
  static Result<std::unique_ptr<SweepJournal>> open(const std::string& path,
                                                    const v1::JobSpec& spec, const Items& items,
                                                    TaskTable& tasks);

  SweepJournal(std::string path, Fd file) : path_(std::move(path)), file_(std::move(file)) {}

  // The record outlasts this process once this returns, and the machine a moment later.
  Result<> record(uint32_t task, const TaskRecord& record);
  // Waits until every record is on the disk.
  Result<> sync();
  // Records that could not be read. Their tasks run again.
  size_t damaged_records() const { return damaged_; }

 private:
  Result<> load(const std::string& header, TaskTable& tasks);

  std::string path_;
  Fd file_;
  size_t damaged_ = 0;
  // One sync serves all records that were written before it began.
  std::atomic<bool> is_sync_queued_ = false;
  std::atomic<int> sync_error_ = 0;
  Worker syncer_;
};

}  // namespace rankd
