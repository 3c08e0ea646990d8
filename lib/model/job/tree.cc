#include "lib/model/job/tree.h"

#include <algorithm>

namespace rankd {
namespace {

void add_children(uint32_t node, uint32_t node_count, const NodeSet& lost,
                  std::vector<uint32_t>& children) {
  const uint32_t first = node * kFanOut + 1;
  for (uint32_t child = first; child < std::min(first + kFanOut, node_count); ++child) {
    if (lost.contains(NodeIndex(child))) {
      add_children(child, node_count, lost, children);
    } else {
      children.push_back(child);
    }
  }
}

}  // namespace

uint32_t tree_root(const NodeSet& lost) {
  return lost.contains(NodeIndex(0)) ? lost.ranges().front().last + 1 : 0;
}

uint32_t tree_parent(uint32_t node, const NodeSet& lost) {
  while (node > 0) {
    node = (node - 1) / kFanOut;
    if (!lost.contains(NodeIndex(node))) return node;
  }
  return tree_root(lost);
}

uint32_t tree_next_hop(uint32_t from, uint32_t to, const NodeSet& lost) {
  while (to > std::max(from, tree_root(lost))) {
    const uint32_t parent = tree_parent(to, lost);
    if (parent == from) return to;
    to = parent;
  }
  return tree_parent(from, lost);
}

std::vector<uint32_t> tree_neighbours(uint32_t node, uint32_t node_count, const NodeSet& lost) {
  std::vector<uint32_t> neighbours;
  if (node != tree_root(lost)) {
    neighbours.push_back(tree_parent(node, lost));
  } else if (node != 0) {
    add_children(0, node_count, lost, neighbours);
    std::erase(neighbours, node);
  }
  add_children(node, node_count, lost, neighbours);
  return neighbours;
}

size_t tree_epoch(uint32_t node_count, const NodeSet& lost) {
  const uint32_t root = tree_root(lost);
  return std::count_if(lost.begin(), lost.end(), [&](NodeIndex node) {
    return node.value < root || node.value * kFanOut + 1 < node_count;
  });
}

}  // namespace rankd
