// Which of the caller's variables are right for a rank. Some describe the caller's host, and some
// the MPI job that the caller belongs to. docs/reference/rankrun.md repeats the lists of
// inheritance.cc.
#pragma once

#include <string_view>

#include "lib/base/os/environment.h"

namespace rankd {

// Whether the variable has a value of its own on each host, as CUDA_VISIBLE_DEVICES has.
bool describes_a_host(std::string_view name);

// Whether a rank may get another value than the caller's, or none. Such a variable must be among a
// program's own to reach its ranks for certain.
bool may_give_way(std::string_view name);

// Removes what another launcher, or the caller's own MPI_Init, has left for a different job.
void drop_other_jobs_variables(Environment& variables);

// Removes what gives the caller's or a daemon's place among a scheduler's tasks or torchrun's
// workers, which a rank would take for its own.
void drop_other_ranks_variables(Environment& variables);

// A rank's variables on a host where ssh or a scheduler started the daemon and gave it `starter`.
// With `other_account`, the starter has logged in as another user than the caller.
Environment lay_over_starter(const Environment& caller, Environment starter, bool other_account);

}  // namespace rankd
