#pragma once

#include <map>
#include <optional>
#include <vector>

#include "lib/shepherd/inspect/stack_sampling.h"
#include "lib/shepherd/ranks/ranks.h"

namespace rankd {

// Samples the stack of a thread that is about to die of a signal, and then lets the thread die. The
// process's other threads are held meanwhile, so that none can end the process in another way. Use
// it only on the loop's thread.
//
// A crash of a rank's child counts as the rank's crash only if the rank ends because of it: either
// the rank passes the signal on in its status, or the rank is a wrapper script that fails without
// running anything more.
class CrashWatch {
 public:
  CrashWatch(Loop& loop, Tracer& tracer, Ranks& ranks)
      : loop_(loop), tracer_(tracer), ranks_(ranks) {}

  void handle_crash(pid_t thread, int signal);
  void handle_new_program(pid_t thread, pid_t child);
  // Advances the sampling. Call this after the tracer has handled new wait statuses.
  void review();
  // Removes from `progress` each crash that does not explain the end of its rank.
  void drop_handled(v1::JobEvent::NodeProgress& progress, const JobMap& map);

 private:
  struct Crash {
    pid_t process = 0;
    pid_t thread = 0;
    int signal = 0;
    // The crash is in the rank's own process, and not in a child.
    bool is_own = false;
    // The processes from the crashed one's parent up to the rank. Set only if all of them are
    // shells, and none has gone on to another command.
    std::vector<pid_t> waiting_shells;
    // This crash's stack has been passed to Ranks::note_crash().
    bool is_noted = false;

    bool explains(const v1::RankEnd& end) const;
  };

  // Ranks tend to crash together, so one run of rankd-unwind samples all the threads that are
  // waiting.
  struct Batch {
    std::vector<StackSampling::Thread> crashed;
    std::vector<pid_t> held;
  };

  void finish();

  Loop& loop_;
  Tracer& tracer_;
  Ranks& ranks_;
  // The latest crash of each local rank.
  std::map<uint32_t, Crash> crashes_;
  Batch waiting_;
  Batch sampled_;
  std::optional<StackSampling> sampling_;
};

}  // namespace rankd
