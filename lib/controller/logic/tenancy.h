#pragma once

#include <cstdint>

#include "lib/base/sets/resources.h"
#include "lib/model/placement/memory_use.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// The ledger's entry for one job on one node. Its own CPUs and GPUs are those that the job holds,
// which no other job is given.
struct Tenancy : Resources {
  Tenancy() = default;
  explicit Tenancy(Resources held) : Resources(std::move(held)) {}
  static Result<Tenancy> of(const wire::JobHeader& header, const v1::JobSpec& spec,
                            const v1::Plan& plan, const v1::NodePlan& share);

  // What it holds, together with what it shares.
  Resources used() const { return {cpus | shared.cpus, gpus | shared.gpus}; }

  // What it may use without holding it. Only jobs of the same user are given these too.
  Resources shared;
  uint32_t uid = 0;
  uint64_t allocation = 0;
  MemoryCharge memory;
};

}  // namespace rankd
