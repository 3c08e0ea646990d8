#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "lib/controller/store/committer.h"

namespace rankd {

// Clears the database's files of what is left of ended jobs' variables. The work runs between
// commits, on the Committer's thread. This object must last until the process exits.
class VariableEraser {
 public:
  using OnErased = std::function<void(const Result<uint64_t>& jobs)>;

  VariableEraser(Loop& loop, Committer& committer);

  // Call this once jobs' ends are committed. The keys to those jobs' variables then leave the files
  // within seconds.
  void note_ends();
  // Erases the variables that an earlier release has stored for ended jobs. `on_erased` is called
  // within a few seconds. If the work is still going on, `on_erased` gets kBusy, and the caller
  // asks again.
  void erase_old(OnErased on_erased);

 private:
  void scrub();
  void run_step();
  void finish_step(const Result<ErasureStep>& step);
  void answer(const Result<uint64_t>& result);

  Loop& loop_;
  Committer& committer_;
  bool has_ends_ = false;
  int64_t next_scrub_ns_ = 0;
  Timer scrub_timer_;

  // Set while old variables are being erased.
  std::optional<EventPlace> place_;
  int waits_for_readers_ = 0;
  // How many erased jobs no caller has been told of yet, and the last such job.
  uint64_t erased_ = 0;
  JobId last_erased_;
  std::vector<OnErased> callers_;
  Timer step_timer_;
  Timer patience_timer_;
};

}  // namespace rankd
