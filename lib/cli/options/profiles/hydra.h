// What the profiles of MPICH and Intel MPI have in common, since both launchers are Hydra.
#pragma once

#include <algorithm>
#include <csignal>

#include "lib/cli/options/launcher_profile.h"

namespace rankd {

inline constexpr std::string_view kHydraStarterKindVariables =
    "I_MPI_HYDRA_BOOTSTRAP HYDRA_LAUNCHER HYDRA_BOOTSTRAP";

// Hydra starts a rank with fork() and execvp(), and resets little in between.
inline void set_hydra_defaults(Invocation& run) {
  run.spec.mutable_ending()->set_exit_policy(v1::EXIT_POLICY_OR);
  run.spec.mutable_startup()->set_runs_plain_scripts(true);
  run.spec.mutable_startup()->set_inherits_descriptors(true);
  run.inherits_ignored_signals = true;
  run.forwarded_signals = {SIGALRM};
}

// Hydra turns off the buffering of Fortran's output, unless the user has set that variable.
inline void complete_hydra_request(std::span<const Segment> /*segments*/,
                                   const Environment& /*caller*/, Invocation& run) {
  constexpr std::string_view kUnbuffered = "GFORTRAN_UNBUFFERED_PRECONNECTED=";
  const auto sets_it = [&](std::string_view entry) { return entry.starts_with(kUnbuffered); };
  if (std::ranges::none_of(run.spec.environment(), sets_it))
    run.spec.add_environment(std::string(kUnbuffered) + "y");
}

}  // namespace rankd
