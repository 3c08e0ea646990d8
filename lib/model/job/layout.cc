#include "lib/model/job/layout.h"

#include "lib/base/sets/host_list.h"

namespace rankd {
namespace {

// Appends a block, or counts it as another round of the last one.
void add_block(wire::Layout& layout, wire::Layout::Block block) {
  if (!layout.blocks().empty()) {
    wire::Layout::Block& last = *layout.mutable_blocks()->rbegin();
    if (last.first_node() == block.first_node() && last.nodes() == block.nodes() &&
        last.ranks() == block.ranks()) {
      last.set_rounds(last.rounds() + 1);
      return;
    }
  }
  block.set_rounds(1);
  *layout.add_blocks() = std::move(block);
}

}  // namespace

wire::Layout make_layout(const v1::Plan& plan) {
  std::vector<std::string> hosts;
  std::vector<uint32_t> node_of;
  for (const v1::NodePlan& node : plan.nodes()) {
    for (const uint32_t rank : node.ranks()) {
      if (rank >= node_of.size()) node_of.resize(rank + 1);
      node_of[rank] = hosts.size();
    }
    hosts.push_back(node.host());
  }

  wire::Layout layout;
  layout.set_hosts(compress_host_list(hosts));
  *layout.mutable_app_sizes() = plan.app_sizes();
  layout.set_slots(plan.slots());
  layout.set_size(node_of.size());
  layout.set_node_count(hosts.size());

  wire::Layout::Block block;
  for (size_t first = 0, end = 0; first < node_of.size(); first = end) {
    const uint32_t node = node_of[first];
    while (end < node_of.size() && node_of[end] == node) ++end;
    if (block.ranks() != end - first || node != block.first_node() + block.nodes()) {
      if (block.nodes() > 0) add_block(layout, block);
      block.set_first_node(node);
      block.set_nodes(0);
      block.set_ranks(end - first);
    }
    block.set_nodes(block.nodes() + 1);
  }
  add_block(layout, block);
  return layout;
}

std::vector<uint32_t> nodes_of_ranks(const wire::Layout& layout) {
  std::vector<uint32_t> node_of;
  node_of.reserve(layout.size());
  for (const wire::Layout::Block& block : layout.blocks()) {
    for (uint32_t turn = 0; turn < block.rounds() * block.nodes(); ++turn) {
      node_of.insert(node_of.end(), block.ranks(), block.first_node() + turn % block.nodes());
    }
  }
  return node_of;
}

// MPICH would repeat a short list until every rank is dealt, but Intel MPI does not, so every round
// is written out.
std::string process_mapping(const wire::Layout& layout) {
  // MPICH 4 reads a whole reply into 1,024 bytes.
  constexpr size_t kLongestMapping = 960;
  std::string text = "(vector";
  for (const wire::Layout::Block& block : layout.blocks()) {
    for (uint32_t round = 0; round < block.rounds(); ++round) {
      text += fmt::format(",({},{},{})", block.first_node(), block.nodes(), block.ranks());
      if (text.size() > kLongestMapping) return {};
    }
  }
  return text + ")";
}

uint32_t app_of_rank(const google::protobuf::RepeatedField<uint32_t>& app_sizes, Rank rank) {
  int app = 0;
  for (uint32_t rest = rank.value; app < app_sizes.size() && rest >= app_sizes[app]; ++app) {
    rest -= app_sizes[app];
  }
  return app;
}

Result<CpuSet> read_bound_cpus(const v1::Plan& plan, const v1::NodePlan& node_plan) {
  CpuSet cpus;
  for (const uint32_t binding : node_plan.bindings()) {
    cpus |= RANKD_TRY(CpuSet::parse(plan.bindings(static_cast<int>(binding)).cpus()));
  }
  return cpus;
}

Resources footprint_of(const v1::Plan& plan, const v1::NodePlan& node_plan) {
  Resources taken =
      Resources::parse(node_plan.held_cpus(), node_plan.held_gpus()).value_or(Resources());
  if (!taken.empty()) return taken;
  for (const uint32_t index : node_plan.bindings()) {
    const v1::Binding& binding = plan.bindings(static_cast<int>(index));
    taken.cpus |= CpuSet::parse(binding.cpus()).value_or(CpuSet());
    taken.gpus |= GpuSet::parse(binding.gpus()).value_or(GpuSet());
  }
  return taken;
}

}  // namespace rankd
