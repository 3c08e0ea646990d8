// Decides which of the caller's environment variables a rank inherits. Some variables describe the
// caller's host or the MPI job that the caller belongs to, and would be wrong for a rank.
// docs/reference/rankrun.md repeats the lists of inheritance.cc.
#pragma once

#include <string_view>

#include "lib/base/os/environment.h"

namespace rankd {

// Whether the variable has a value of its own on each host, as CUDA_VISIBLE_DEVICES has.
bool describes_a_host(std::string_view name);

// Whether a rank may get another value of this variable than the caller's, or none. To reach the
// ranks for certain, such a variable must be set among the program's own variables.
bool may_give_way(std::string_view name);

// Removes what another launcher, or the caller's own MPI_Init, has left for a different job.
void drop_other_jobs_variables(Environment& variables);

// Removes the variables that give the caller's or a daemon's position among a scheduler's tasks or
// torchrun's workers. A rank would mistake them for its own.
void drop_other_ranks_variables(Environment& variables);

// Merges the caller's variables over `starter`, the environment that ssh or a scheduler gave the
// daemon on this host. `other_account` says that the starter logged in as a user other than the
// caller.
Environment lay_over_starter(const Environment& caller, Environment starter, bool other_account);

}  // namespace rankd
