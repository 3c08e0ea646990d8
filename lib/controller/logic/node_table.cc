#include "lib/controller/logic/node_table.h"

#include <algorithm>
#include <cstring>

#include "lib/base/sets/host_name.h"
#include "lib/model/placement/gpu_choice.h"

namespace rankd {

std::vector<std::string> gpu_variables_of(const wire::NodeDescription& description) {
  const auto& variables = description.gpu_grant().variables();
  return {variables.begin(), variables.end()};
}

uint64_t Node::memory_for_cores(size_t cores) const {
  const uint64_t each = stored.description().memory_per_core_bytes();
  return cores == 0 ? 0 : std::min(each, memory_bytes() / cores) * cores;
}

bool NaturalOrder::operator()(const std::string& left, const std::string& right) const {
  return strverscmp(left.c_str(), right.c_str()) < 0;
}

Result<Node*> NodeTable::describe(const wire::NodeDescription& description,
                                  std::shared_ptr<const Topology> topology) {
  if (!is_node_name(description.name())) {
    return fail("\"{}\" is not a host name", description.name());
  }
  if (!topology) {
    if (topologies_.size() > 2 * nodes_.size()) {
      std::erase_if(topologies_, [](const auto& entry) { return entry.second.expired(); });
    }
    std::weak_ptr<const Topology>& known = topologies_[description.topology()];
    topology = known.lock();
    if (!topology) known = topology = RANKD_TRY(Topology::from_xml(description.topology()));
  }
  const CpuSet cpus = RANKD_TRY(CpuSet::parse(description.cpus()));
  const GpuSet gpus = RANKD_TRY(GpuSet::parse(description.gpus()));

  // Sums of these over a whole cluster must not overflow.
  constexpr uint64_t kMostMemory = uint64_t{1} << 56;
  if (std::max(description.memory_bytes(), description.memory_per_core_bytes()) > kMostMemory)
    return fail("{} says that it has more memory than a node can", description.name());

  Node& node = nodes_[description.name()];
  *node.stored.mutable_description() = description;
  // 10,000 copies would be most of the controller's memory.
  std::string().swap(*node.stored.mutable_description()->mutable_topology());
  node.cpus = cpus & topology->cpus();
  node.gpus = gpus & topology->gpus();
  if (description.has_gpu_grant()) {
    // A grant that cannot be read is an error only for a job that asks for GPUs.
    const auto granted = VisibleGpus::find(*topology, {gpu_variables_of(description)}, {});
    if (granted) node.gpus &= cards_of(granted->units());
  }
  node.topology = std::move(topology);
  return &node;
}

bool NodeTable::has(wire::NodeDescription description) {
  const Node* node = find(description.name());
  const auto known = topologies_.find(description.topology());
  if (node == nullptr || known == topologies_.end()) return false;
  description.clear_topology();
  return known->second.lock() == node->topology &&
         description.SerializeAsString() == node->stored.description().SerializeAsString();
}

Node* NodeTable::find(const std::string& name) {
  const auto found = nodes_.find(name);
  return found == nodes_.end() ? nullptr : &found->second;
}

}  // namespace rankd
