#pragma once

#include <map>
#include <optional>
#include <vector>

#include "lib/shepherd/inspect/stack_sampling.h"
#include "lib/shepherd/ranks/ranks.h"

namespace rankd {

// Takes the stack of a rank's thread that is about to die of a signal, and then lets it die. The
// process's other threads are held meanwhile, so that none can give it another end.
//
// The crash of a rank's child is the rank's only if the rank ends because of it: it passes the
// signal on in its status, or it is a wrapper script that fails without running anything more.
class CrashWatch {
 public:
  CrashWatch(Loop& loop, Tracer& tracer, Ranks& ranks)
      : loop_(loop), tracer_(tracer), ranks_(ranks) {}

  void handle_crash(pid_t thread, int signal);
  void handle_new_program(pid_t thread);
  // Call it after the tracer has had news.
  void review();
  // Removes each crash that does not explain the end of its rank.
  void drop_handled(v1::JobEvent::NodeProgress& news, const JobMap& map);

 private:
  struct Crash {
    pid_t thread = 0;
    int signal = 0;
    // It is of the rank's own process.
    bool is_own = false;
    // The processes from its parent up to the rank, if all are shells and none has gone on to
    // another command.
    std::vector<pid_t> waiting_shells;
    // The stack that the rank has been given is this crash's.
    bool is_noted = false;

    bool explains(const v1::RankEnd& end) const;
  };

  // Ranks tend to crash together, and one run of the helper serves all that are waiting.
  struct Batch {
    std::vector<StackSampling::Thread> crashed;
    std::vector<pid_t> held;
  };

  void finish();

  Loop& loop_;
  Tracer& tracer_;
  Ranks& ranks_;
  // The latest of each local rank.
  std::map<uint32_t, Crash> crashes_;
  Batch waiting_;
  Batch sampled_;
  std::optional<StackSampling> sampling_;
};

}  // namespace rankd
