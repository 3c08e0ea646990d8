// The tree over a job's nodes that wire-up data travels on. Node 0 is the root, and each node has
// up to kFanOut children.
//
// A lost node is left out of the tree, and its children move to its nearest remaining ancestor.
// Children with no such ancestor move to the lowest remaining node, which becomes the root. No
// other edge changes.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/base/core/ids.h"
#include "lib/base/sets/id_set.h"

namespace rankd {

// A position in Plan.nodes.
using NodeIndex = Id<struct NodeIndexTag>;
using NodeSet = IdSet<NodeIndex>;

inline constexpr uint32_t kFanOut = 32;

uint32_t tree_root(const NodeSet& lost);

// The parent of a node other than the root. A parent's index is lower than its children's.
uint32_t tree_parent(uint32_t node, const NodeSet& lost = {});

// The neighbour of `from` on the way to `to`, which must be another node.
uint32_t tree_next_hop(uint32_t from, uint32_t to, const NodeSet& lost = {});

std::vector<uint32_t> tree_neighbours(uint32_t node, uint32_t node_count, const NodeSet& lost = {});

// A number by which nodes can tell whether they have the same tree. It grows with each loss that
// moves other nodes in the tree. The loss of a leaf moves none.
size_t tree_epoch(uint32_t node_count, const NodeSet& lost);

}  // namespace rankd
