// The allocations of batch schedulers, read from the variables and files that they give a job.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/os/environment.h"
#include "lib/model/formats/text_file.h"
#include "rankd/v1/placement.pb.h"

namespace rankd {

enum class Scheduler { kLsf, kSlurm, kPbs, kGridEngine, kFlux };

// Tells from the variables alone which scheduler's allocation, if any, the process is inside.
std::optional<Scheduler> find_scheduler(const Environment& environment);

// Whether this process has a Slurm job's variables although Slurm did not start it. The command of
// salloc is such a process: nothing confines it to the job's CPUs and GPUs, even on one of the
// job's hosts.
bool is_beside_slurm_job(const Environment& environment);

// Whether this process has the variables of a Slurm job, in which srun can start a step.
bool is_in_slurm_job(const Environment& environment);

// Whether srun started this process or an ancestor. A batch script and the shell of salloc are in
// no such step.
bool is_in_slurm_step(const Environment& environment);

struct SchedulerAllocation {
  std::vector<v1::HostGrant> hosts;
  // The place of each task in rank order, if the scheduler chose them.
  std::vector<v1::RankPlace> tasks;
};

// Reads the hosts and CPUs that the scheduler has granted. The result is empty outside an
// allocation. Under Flux it runs the flux command.
Result<SchedulerAllocation> read_allocation(const Environment& environment);

// The date, in seconds since 1970, at which the scheduler will end the allocation. Only Slurm and
// Flux tell it. It may run the scheduler's command.
std::optional<int64_t> read_allocation_end(const Environment& environment);

// The variables of each component of a heterogeneous Slurm job, under their usual names. Any other
// job is its own single component.
std::vector<Environment> slurm_components(const Environment& environment);

// The hosts of one element of slurm_components(), in order.
Result<std::vector<std::string>> slurm_hosts(const Environment& component);

// LSF's LSB_AFFINITY_HOSTFILE: "host os_cpus [numa_nodes policy]" for each task.
Result<std::vector<v1::RankPlace>> parse_lsf_affinity_file(const TextFile& file);

// PBS_NODEFILE and LSB_DJOB_HOSTFILE: a host's name for each slot.
Result<std::vector<v1::HostGrant>> parse_slot_file(const TextFile& file);

// Grid Engine's PE_HOSTFILE: "host slots queue binding". The binding is a list of packages and
// cores, written "0,1:1,0" or, by Open Cluster Scheduler 9.1, "0:1,1:0".
Result<std::vector<v1::HostGrant>> parse_pe_hostfile(const TextFile& file);

// Expands Slurm's lists of counts, such as "2(x3),1".
Result<std::vector<uint32_t>> parse_slurm_counts(std::string_view text);

}  // namespace rankd
