#pragma once

#include <cstdint>

#include "lib/base/sets/resources.h"
#include "lib/model/placement/gpu_seats.h"
#include "lib/model/placement/memory_use.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// What one job has on one node.
struct Tenancy {
  // Reads one node's part of a job's plan.
  static Result<Tenancy> of(const wire::JobHeader& header, const v1::JobSpec& spec,
                            const v1::Plan& plan, const v1::NodePlan& part);

  // The CPUs and GPUs that the job's ranks run on.
  const Resources& footprint() const { return held.empty() ? shared : held; }
  // Everything that other users' jobs are kept away from.
  Resources used() const { return {footprint().cpus, footprint().gpus | visible_gpus}; }

  // No other job is given these, except for the seats that `gpu_seats` leaves on some of the GPUs.
  Resources held;
  GpuSeats gpu_seats;
  // For a job that holds nothing: what it runs on beside other jobs of the same user.
  Resources shared;
  // The GPUs that the job can open, including any that it did not ask for.
  GpuSet visible_gpus;
  uint32_t uid = 0;
  uint64_t allocation = 0;
  MemoryCharge memory;
  // For a job that runs on the cores and GPUs of a rank: that rank's job. Otherwise JobId().
  JobId parent;
};

// The memory that a job is charged for on one node. A job is planned before it has an id, and then
// gets a pool of memory that is no other job's.
MemoryCharge memory_charge_of(const wire::JobHeader& header, const v1::NodePlan& part);

}  // namespace rankd
