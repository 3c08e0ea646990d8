// Placement: a pure function from a request and a picture of the cluster to a plan.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/sets/id_set.h"
#include "lib/model/topology/topology.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// Cores and GPUs that something else holds.
struct Holding {
  // For messages, such as "job 17".
  std::string holder;
  CpuSet cpus;
  GpuSet gpus;
  // Not even a job that is ready to share may use them, as when they are another user's.
  bool is_exclusive = false;
};

struct NodeOffer {
  std::string name;
  std::shared_ptr<const Topology> topology;
  // The CPUs and GPUs that the job is granted. No rank is placed outside them.
  CpuSet cpus;
  GpuSet gpus;
  // The NUMA nodes that ranks may use. With none, they may use any.
  NumaSet mems;
  std::vector<Holding> holdings;
  // Why the node takes no job now, such as "down" or "drained". A request that names it is refused
  // with kConflict; other requests pass it over.
  std::string unavailable;
  // Set where a starter, such as srun, brought the node's daemon up: the NAME=VALUE entries about
  // GPUs that it gave there.
  std::optional<std::vector<std::string>> gpu_variables;
};

struct ClusterOffer {
  // A request without hosts uses all of them, in this order.
  std::vector<NodeOffer> nodes;
  // The name of the node that the request came from, which is what "localhost" means.
  std::string origin;
  bool standalone = false;
  // The nodes are a part of what a running job has. As in a standalone run, only a request that
  // asks to wait does so.
  bool is_parents = false;
};

// Fails with kBusy, naming the holders, when only the holdings stand in the way and the request's
// IfBusy is to wait or to fail, or the holdings are exclusive. The spec may come from anyone:
// everything in it is checked.
Result<v1::Plan> plan_job(const v1::JobSpec& spec, const ClusterOffer& offer);

// The hosts that the request may use, each once and in order. Empty if it names none, and so would
// use the whole cluster. "localhost" stays as it is written.
std::vector<std::string> named_hosts(const v1::JobSpec& spec);

// Equal for specs that plan_job() cannot tell apart, such as those that differ only in arguments.
std::string placement_key(const v1::JobSpec& spec);

// Whether the offer's topologies must have been made with Devices::kFind.
bool needs_gpus(const v1::JobSpec& spec);

}  // namespace rankd
