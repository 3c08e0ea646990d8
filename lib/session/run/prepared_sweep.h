// Everything about a sweep that is read and checked before any daemon or task starts.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "lib/cli/options/invocation.h"
#include "lib/session/sweep/sweep_journal.h"

namespace rankd {

// Owns a sweep's items, sizes, folders and journal, and the table of how its tasks have ended. It
// makes each task's spec from the Invocation's, which must outlive it.
class PreparedSweep {
 public:
  // Completes the output folder and the placeholders of `run`. It changes no file but the journal,
  // and none in a dry run.
  static Result<std::unique_ptr<PreparedSweep>> prepare(Invocation& run);

  PreparedSweep(const v1::JobSpec& spec, Items all)
      : items(std::move(all)), tasks(items.size()), spec_(spec) {}

  // The sweep's spec with the task's sizes, which is all that planning the task needs.
  v1::JobSpec sized_spec(uint32_t task) const;
  // The spec for the first attempt at a task.
  Result<v1::JobSpec> spec_of(uint32_t task) const;
  // The first task from `task` on that has not succeeded, or else the number of tasks.
  uint32_t next_left(uint32_t task) const;

  const Items items;
  TaskTable tasks;
  TaskSizes sizes;
  // Empty without --task-dir.
  std::optional<TaskFolders> folders;
  // Null without --journal, and in a dry run that finds none.
  std::unique_ptr<SweepJournal> journal;

 private:
  Result<> open_journal(const Invocation& run);
  void move_into_folder(uint32_t task, v1::JobSpec& spec) const;

  const v1::JobSpec& spec_;
};

}  // namespace rankd
