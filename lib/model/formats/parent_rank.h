// The variables by which a rankrun knows that it runs inside a rank, and what that rank has.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/base/os/environment.h"
#include "rankd/v1/placement.pb.h"

namespace rankd {

// Set for ranks whose job no cluster on their host knows.
inline constexpr std::string_view kStandaloneVariable = "RANKD_STANDALONE";
// The OMP_NUM_THREADS that rankd has set, which tells it from a user's.
inline constexpr std::string_view kMatchedThreadsVariable = "RANKD_THREADS";

struct ParentRank {
  // Its host, CPUs and GPUs.
  v1::HostGrant grant;
  // A job has claimed its CPUs and GPUs host-wide, so the jobs inside it claim them from each other
  // under these names. Each is empty if no enclosing job has claimed any.
  std::string cpu_scope;
  std::string gpu_scope;
};

// The rank that these variables were given to. There is none for a process that has since moved to
// another host, cluster or allocation, as the script of an sbatch inside a rank has.
std::optional<ParentRank> find_parent_rank(const Environment& environment);

// Sets what find_parent_rank() reads. It must come after all other changes to the rank's variables.
// Where `rank` has no GPUs or no scope, those of an enclosing rank stay.
void describe_as_parent(const ParentRank& rank, Environment& environment);

// Removes what only a job inside the rank may inherit from it.
void forget_parent_rank(Environment& environment);

}  // namespace rankd
