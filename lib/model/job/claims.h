// The controller's orders to a node about host-wide claims. Both orders travel as a wire::Claim,
// where a release is a Claim without CPUs, GPUs or a preview. Only this file knows that encoding.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "lib/base/sets/resources.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// The node must claim these resources for a job, in place of any earlier attempt's claims, and
// answer.
struct ClaimRequest {
  JobId job;
  uint64_t attempt = 0;
  // Empty only with a preview.
  Resources resources;
  // For a node that prepares jobs: what the node needs to know of the coming launch.
  std::optional<wire::Launch> preview;
};

// The node must release its claims for a job that will not be launched. This order has no answer.
struct ClaimRelease {
  JobId job;
};

using ClaimOrder = std::variant<ClaimRequest, ClaimRelease>;

wire::Claim to_wire(const ClaimRequest& request);
wire::Claim to_wire(ClaimRelease release);
Result<ClaimOrder> read_claim_order(const wire::Claim& message);

// The CPUs and GPUs that one node's part of a plan holds.
inline Result<Resources> read_held_resources(const v1::NodePlan& node_plan) {
  return within("the plan", Resources::parse(node_plan.held_cpus(), node_plan.held_gpus()));
}

}  // namespace rankd
