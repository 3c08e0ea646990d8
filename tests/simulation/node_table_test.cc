// What the controller makes of a node's description of itself.
#include "lib/controller/logic/node_table.h"

#include <gtest/gtest.h>

namespace rankd {
namespace {

wire::NodeDescription node_with_two_gpus(const std::string& name) {
  const std::vector<GpuDevice> gpus = {{GpuVendor::kNvidia, Gpu(0)}, {GpuVendor::kNvidia, Gpu(1)}};
  wire::NodeDescription description;
  description.set_name(name);
  description.set_topology(Topology::from_description("core:2 pu:1", gpus).value()->to_xml());
  description.set_cpus("0-1");
  description.set_gpus("0-1");
  return description;
}

TEST(NodeTable, TakesAnIpv6AddressAsAName) {
  NodeTable nodes;
  for (const char* name : {"fd00::2", "fe80::2%ib0"}) {
    EXPECT_EQ(nodes.describe(node_with_two_gpus(name)).value()->name(), name);
  }
  EXPECT_FALSE(nodes.describe(node_with_two_gpus("n1,n2")));
}

TEST(NodeTable, ListsOnlyTheGpusThatANodesStarterGranted) {
  const auto listed = [](const char* variable) {
    wire::NodeDescription description = node_with_two_gpus("n1");
    description.mutable_gpu_grant()->add_variables(variable);
    NodeTable nodes;
    return nodes.describe(description).value()->gpus.to_string();
  };
  EXPECT_EQ(listed("CUDA_VISIBLE_DEVICES=1"), "1");
  EXPECT_EQ(listed("CUDA_VISIBLE_DEVICES="), "");
  // The node must still join, for the jobs that do not ask for GPUs.
  EXPECT_EQ(listed("CUDA_VISIBLE_DEVICES=MIG-1"), "0-1");
}

}  // namespace
}  // namespace rankd
