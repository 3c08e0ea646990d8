// Computes the GPU variables of a job that may use only some of its node's GPUs. Every vendor's
// runtime counts only the devices that it can open. So where a device cgroup hides the other GPUs,
// a GPU has one number on the host and another inside the job.
#pragma once

#include <string>
#include <vector>

#include "lib/base/os/environment.h"
#include "lib/model/topology/topology.h"

namespace rankd {

// NAME=VALUE entries that show a rank no GPU.
std::vector<std::string> variables_for_no_gpu(const Topology& topology);

// NAME=VALUE entries that show a rank the GPUs of `visible` that its `inherited` variables also
// allow.
std::vector<std::string> variables_within(const Topology& topology, const GpuSet& visible,
                                          const Environment& inherited);

// Translate the vendor's device list in `variables` from the host's numbers to the job's, or back.
// Both return a NAME=VALUE entry, or an empty string if there is no list. A device that has no
// number on the other side is left out.
std::string with_job_numbers(const Topology& topology, const GpuSet& visible,
                             const Environment& variables);
std::string with_host_numbers(const Topology& topology, const GpuSet& visible,
                              const Environment& variables);

}  // namespace rankd
