// After scancel, Slurm with cgroups kills a batch script's processes one by one, while the ranks in
// the daemons' step still have time to save. On a busy host, one of those processes can notice
// another's death before its own turn comes, and have the ranks killed. Two would: the lead, when
// rankrun has died, and a process that srun forks, when srun has.
#pragma once

#include <sys/types.h>

namespace rankd {

// For the lead. It does nothing unless Slurm started rankrun or an ancestor of it.
class SlurmCancelGuard {
 public:
  SlurmCancelGuard();

  // Ends the fork that would have Slurm kill the step. Call this once the step is running. The step
  // needs no such fork, since its daemons end by themselves when the lead has gone.
  void disarm_srun() const;
  // Call this before acting on rankrun's absence. If rankrun has been killed, the first call blocks
  // for long enough that Slurm can kill this process too.
  void await_own_turn();

 private:
  pid_t rankrun_;
  bool is_active_;
};

}  // namespace rankd
