#pragma once

#include <optional>
#include <vector>

#include "lib/inspect/stack_sampling.h"
#include "lib/ranks/ranks.h"

namespace rankd {

// Takes the stack of a rank's thread that is about to die of a signal, and then lets it die. The
// process's other threads are held meanwhile, so that none can give it another end.
class CrashWatch {
 public:
  CrashWatch(Loop& loop, Tracer& tracer, Ranks& ranks)
      : loop_(loop), tracer_(tracer), ranks_(ranks) {}

  void take_crash(pid_t thread);
  // Call it after the tracer has had news.
  void review();

 private:
  // Ranks tend to crash together, and one run of the helper serves all that are waiting.
  struct Batch {
    std::vector<StackSampling::Thread> crashed;
    std::vector<pid_t> held;
  };

  void finish();

  Loop& loop_;
  Tracer& tracer_;
  Ranks& ranks_;
  Batch waiting_;
  Batch sampled_;
  std::optional<StackSampling> sampling_;
};

}  // namespace rankd
