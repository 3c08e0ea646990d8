#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "lib/controller/store/committer.h"

namespace rankd {

// Clears the database's files of what is left of ended jobs' variables. It works between commits,
// on the Committer's thread. It must last until the process exits.
class VariableEraser {
 public:
  using OnErased = std::function<void(const Result<uint64_t>& jobs)>;

  VariableEraser(Loop& loop, Committer& committer);

  // Call it once jobs' ends are committed. Their keys then leave the files within seconds.
  void note_ends();
  // Erases the variables that an earlier release has stored for ended jobs. `on_erased` is called
  // within a few seconds. It gets kBusy if the work still goes on, and the caller then asks again.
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
  // The jobs that have been erased and that no caller has been told of, and the last of them.
  uint64_t erased_ = 0;
  JobId last_erased_;
  std::vector<OnErased> callers_;
  Timer step_timer_;
  Timer patience_timer_;
};

}  // namespace rankd
