// The SLURM_ variables that srun gives its tasks. Inside a Slurm job, frameworks trust these
// variables, so they must describe the job's ranks and not the daemons or the batch script.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "lib/base/os/environment.h"
#include "lib/model/command/expansion.h"

namespace rankd {

// Sets the variables that all ranks of a host have in common. `node_of` has each rank's position in
// `hosts`, which is a host list of `host_count` names.
void describe_slurm_step(std::string_view hosts, size_t host_count,
                         std::span<const uint32_t> node_of, std::span<const uint32_t> local_ranks,
                         Environment& environment);

void describe_slurm_task(const RankContext& rank, Environment& environment);

}  // namespace rankd
