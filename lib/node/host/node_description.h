// What a node has, what it offers to jobs, and how it describes itself to the controller.
#pragma once

#include <memory>
#include <string>

#include "lib/base/sets/resources.h"
#include "lib/model/deployment/deployment.h"
#include "lib/model/topology/topology.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

struct HardwareRequest {
  // False for a node that only serves clients, such as a login node.
  bool offers_cores = true;
  // Looking for GPUs and network cards is slow, so a node that is started for one job looks only
  // for what the job asks for.
  bool finds_gpus = true;
  bool finds_nics = true;
  // The path of an hwloc XML file that stands in for this machine. Empty for the real machine.
  std::string topology_file;
  // The parent of the jobs' cgroups, whose cpuset limits the offer. Empty if jobs get no cgroup.
  std::string cgroup;
};

struct NodeHardware {
  std::shared_ptr<const Topology> topology;
  // The part of the topology that jobs may have.
  Resources offer;
  // The topology comes from a file, so ranks are not really bound and nothing is claimed.
  bool is_synthetic = false;
};

Result<NodeHardware> find_hardware(const DeploymentRules& rules, const HardwareRequest& request);

wire::NodeDescription describe_node(const DeploymentRules& rules, const std::string& name,
                                    const NodeHardware& hardware);

}  // namespace rankd
