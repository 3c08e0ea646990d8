// Placement: a pure function from a request and a picture of the cluster to a plan.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/sets/id_set.h"
#include "lib/model/placement/gpu_seats.h"
#include "lib/model/topology/topology.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// Cores and GPUs of a node that another job or launcher holds.
struct Holding {
  // For messages, such as "job 17".
  std::string holder;
  CpuSet cpus;
  GpuSet gpus;
  // If set, not even a job that is willing to share may use these resources. Another user's are
  // exclusive, for example.
  bool is_exclusive = false;
  // The seats that are taken on those of `gpus` whose other seats the job may have.
  GpuSeats gpu_seats;
};

// One node as the planner sees it: its hardware, what the job may use, and what others hold.
struct NodeOffer {
  std::string name;
  std::shared_ptr<const Topology> topology;
  // The CPUs and GPUs that the job is granted. No rank is placed outside them.
  CpuSet cpus;
  GpuSet gpus;
  // The NUMA nodes that ranks may use. With none, they may use any.
  NumaSet mems;
  std::vector<Holding> holdings;
  // Why the node takes no job now, such as "down" or "drained". A request that names such a node is
  // refused with kConflict; other requests skip the node.
  std::string unavailable;
  // Set if a starter such as srun launched the node's daemon: the NAME=VALUE entries about GPUs
  // that the starter gave the daemon.
  std::optional<std::vector<std::string>> gpu_variables;
};

// The nodes on which a job may be placed.
struct ClusterOffer {
  // A request that names no hosts uses all of these nodes, in this order.
  std::vector<NodeOffer> nodes;
  // The name of the node that the request came from, which is what "localhost" means.
  std::string origin;
  bool standalone = false;
  // Whether the offer is the resources of a running parent job. As in a standalone run, a job then
  // waits for busy cores only if it has asked to.
  bool is_parents = false;
};

// Places the job. Fails with kBusy, naming the holders, if only the holdings stand in the way and
// either the request's IfBusy is to wait or fail, or the holdings are exclusive. The spec may be
// untrusted: everything in it is checked.
Result<v1::Plan> plan_job(const v1::JobSpec& spec, const ClusterOffer& offer);

// The hosts that the request may use, each once and in order. Empty if it names none, and so would
// use the whole cluster. "localhost" stays as it is written.
std::vector<std::string> named_hosts(const v1::JobSpec& spec);

// A key that is equal for specs that plan_job() treats alike, such as specs that differ only in
// their arguments.
std::string placement_key(const v1::JobSpec& spec);

// Whether the offer's topologies must have the machines' GPUs, or their network cards.
bool needs_gpus(const v1::JobSpec& spec);
inline bool needs_nics(const v1::JobSpec& spec) {
  return spec.placement().nic_choice() != v1::NIC_CHOICE_NONE;
}

}  // namespace rankd
