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
#include "lib/session/sweep/task_folders.h"
#include "lib/session/sweep/task_table.h"
#include "lib/session/sweep/work_sums.h"

namespace rankd {

// Owns the open, locked journal, and a thread that syncs it to the disk. Only one thread may call
// its methods.
class SweepJournal {
 public:
  // The spec, the items and the folders must outlive the journal.
  struct Sweep {
    const v1::JobSpec& spec;
    const Items& items;
    WorkSums work;
    // Count the journal's successes even if the work has changed.
    bool accepts_changes = false;
    // For a dry run: the file need not exist, and is neither locked nor changed.
    bool is_read_only = false;
    // Null without --task-dir.
    const TaskFolders* folders = nullptr;
  };

  // Opens and locks the file, creating it if needed, and enters the tasks that have succeeded in
  // `tasks`. A file that is refused is left unchanged. A file of format 1 is converted to format 2.
  // Gives null for a read-only journal that does not exist.
  static Result<std::unique_ptr<SweepJournal>> open(const std::string& path, Sweep sweep,
                                                    TaskTable& tasks);

  SweepJournal(std::string path, Fd file, Sweep sweep);

  // The checksum of the task's program as it is now. Call this when the task starts.
  std::string sum_program(uint32_t task);
  // Appends a task's record. Once this returns, the record survives the end of this process. It is
  // synced a moment later, and then survives a crash of the machine too.
  Result<> record(uint32_t task, const TaskRecord& record, const std::string& program_sum);
  // Waits until every record is on the disk.
  Result<> sync();
  // The number of records that could not be read. Their tasks run again.
  size_t damaged_records() const { return damaged_; }

 private:
  // How the file's successes differ from what their tasks would do now.
  struct Findings {
    bool has_success = false;
    // A success was recorded before its row had one of the columns that the task now uses.
    bool has_partial_row = false;
    WorkSums work;
    std::set<uint32_t> rebuilt;
    // Tasks that depend on their position in the list, and whose position has changed.
    std::set<uint32_t> moved;
    // Tasks that depend on their position, and now have the position of a succeeded item that is no
    // longer listed.
    std::set<uint32_t> displacing;
  };

  Result<> load(TaskTable& tasks);
  std::string withdraw_undone(TaskTable& tasks);
  Result<> rewrite(const TaskTable& tasks);
  bool enter_line(std::string_view line, TaskTable& tasks, Findings& findings);
  std::vector<std::string> describe(const Findings& findings);
  Result<> check_changes(std::vector<std::string> changes) const;
  std::string work_line() const;
  std::string task_line(uint32_t task, const TaskRecord& record, const std::string& program_sum);

  std::string path_;
  Fd file_;
  // A replaced file is kept locked, since another rankrun may have it open.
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
