// What the controller tells a node about host-wide claims. Both orders travel as a wire::Claim, in
// which a release is one without CPUs, GPUs or a preview. Only this file knows that.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "lib/base/sets/resources.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// The node is to claim these for a job, in place of what an earlier attempt claimed, and to answer.
struct ClaimRequest {
  JobId job;
  uint64_t attempt = 0;
  // Empty only with a preview.
  Resources resources;
  // For a node that prepares jobs: what it needs to know of the launch that is to follow.
  std::optional<wire::Launch> preview;
};

// The node is to release what it has claimed for a job that will not be launched. It has no answer.
struct ClaimRelease {
  JobId job;
};

using ClaimOrder = std::variant<ClaimRequest, ClaimRelease>;

wire::Claim to_wire(const ClaimRequest& request);
wire::Claim to_wire(ClaimRelease release);
Result<ClaimOrder> read_claim_order(const wire::Claim& message);

// What a node's share of a plan holds.
inline Result<Resources> read_held_resources(const v1::NodePlan& share) {
  return within("the plan", Resources::parse(share.held_cpus(), share.held_gpus()));
}

}  // namespace rankd
