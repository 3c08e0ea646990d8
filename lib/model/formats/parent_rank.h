// The environment variables that tell a nested rankrun that it runs inside a rank, and which
// resources that rank has.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/base/os/environment.h"
#include "rankd/v1/placement.pb.h"

namespace rankd {

// Set for the ranks of a job that does not belong to a cluster on their host.
inline constexpr std::string_view kStandaloneVariable = "RANKD_STANDALONE";
// Holds the value that rankd gave OMP_NUM_THREADS, so that a nested rankrun can tell that value
// from one that the user set.
inline constexpr std::string_view kMatchedThreadsVariable = "RANKD_THREADS";

// The rank inside which a nested rankrun runs.
struct ParentRank {
  // The rank's host, CPUs and GPUs.
  v1::HostGrant grant;
  // The enclosing job already holds the host-wide claims on these CPUs and GPUs, so nested jobs
  // claim them from each other under these scope names. A scope is empty if no enclosing job has
  // claimed anything of its kind.
  std::string cpu_scope;
  std::string gpu_scope;
};

// Reads the enclosing rank from the environment. Returns nothing for a process that has inherited
// the variables but now runs on another host, cluster or allocation, such as the script of an
// sbatch that was submitted inside a rank.
std::optional<ParentRank> find_parent_rank(const Environment& environment);

// Sets the variables that find_parent_rank() reads. Call this after all other changes to the rank's
// variables. If `rank` has no GPUs or no scope, the values of an enclosing rank are kept.
void describe_as_parent(const ParentRank& rank, Environment& environment);

// Removes the variables that describe_as_parent() sets, which only a nested job may inherit.
void forget_parent_rank(Environment& environment);

}  // namespace rankd
