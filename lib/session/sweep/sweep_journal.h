// The file of --journal, in which a sweep records each task that has finished.
// docs/reference/sweeps.md defines the format.
#pragma once

#include <atomic>
#include <memory>
#include <set>
#include <string>

#include "lib/base/loop/worker.h"
#include "lib/session/sweep/item_index.h"
#include "lib/session/sweep/program_sums.h"
#include "lib/session/sweep/task_table.h"
#include "lib/session/sweep/work_sums.h"

namespace rankd {

class SweepJournal {
 public:
  // The spec and the items must outlive the journal.
  struct Sweep {
    const v1::JobSpec& spec;
    const Items& items;
    WorkSums work;
    // The journal's successes count although the work has changed.
    bool accepts_changes = false;
  };

  // Locks the file, makes it if it is new, and enters the tasks that have succeeded in the table.
  // It changes nothing in a file that it refuses, and turns one of format 1 into format 2.
  static Result<std::unique_ptr<SweepJournal>> open(const std::string& path, Sweep sweep,
                                                    TaskTable& tasks);

  SweepJournal(std::string path, Fd file, Sweep sweep);

  // The sum of the task's program as it is now. Take it when the task starts.
  std::string sum_program(uint32_t task);
  // The record outlasts this process once this returns, and the machine a moment later.
  Result<> record(uint32_t task, const TaskRecord& record, const std::string& program_sum);
  // Waits until every record is on the disk.
  Result<> sync();
  // Records that could not be read. Their tasks run again.
  size_t damaged_records() const { return damaged_; }

 private:
  // How the file's successes differ from what their tasks would do now.
  struct Findings {
    bool has_success = false;
    WorkSums work;
    std::set<uint32_t> rebuilt;
    // These depend on their position, and have another than they had.
    std::set<uint32_t> moved;
    // These depend on their position, which a success that is no longer listed has had.
    std::set<uint32_t> displacing;
  };

  Result<> load(TaskTable& tasks);
  Result<> migrate(const TaskTable& tasks);
  bool enter_line(std::string_view line, TaskTable& tasks, Findings& findings);
  std::vector<std::string> describe(const Findings& findings);
  Result<> check_changes(std::vector<std::string> changes) const;
  ProgramSums::Program program_of(uint32_t task);
  std::string work_line() const;
  std::string task_line(uint32_t task, const TaskRecord& record,
                        const std::string& program_sum) const;

  std::string path_;
  Fd file_;
  // A file of format 1 stays locked, since another rankrun may have it open.
  Fd replaced_file_;
  Sweep sweep_;
  ItemIndex index_;
  ProgramSums programs_;
  size_t damaged_ = 0;
  // One sync serves all records that were written before it began.
  std::atomic<bool> is_sync_queued_ = false;
  std::atomic<int> sync_error_ = 0;
  Worker syncer_;
};

}  // namespace rankd
