// The tree over a job's nodes that wire-up data travels on. Node 0 is the root.
#pragma once

#include <cstdint>
#include <vector>

namespace rankd {

// Stands for rankrun where a packet names a node.
inline constexpr uint32_t kTerminal = UINT32_MAX;

inline constexpr uint32_t kFanOut = 32;

// Not for the root.
constexpr uint32_t tree_parent(uint32_t node) { return (node - 1) / kFanOut; }

// The neighbour of `from` on the way to `to`, which must be another node.
constexpr uint32_t tree_next_hop(uint32_t from, uint32_t to) {
  for (; to > from; to = tree_parent(to)) {
    if (tree_parent(to) == from) return to;
  }
  return tree_parent(from);
}

inline std::vector<uint32_t> tree_neighbours(uint32_t node, uint32_t node_count) {
  std::vector<uint32_t> neighbours;
  if (node > 0) neighbours.push_back(tree_parent(node));
  for (uint32_t child = node * kFanOut + 1; child < node_count && tree_parent(child) == node;
       ++child) {
    neighbours.push_back(child);
  }
  return neighbours;
}

}  // namespace rankd
