// The last step of placement: the order in which a program's assignments get their ranks.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/model/placement/host_selection.h"

namespace rankd {

// A rank that has its host and binding, but no number yet.
struct MappedRank {
  HostIndex host = 0;
  uint32_t object = 0;
  // An index into Plan.bindings.
  uint32_t binding = 0;
};

// Sorts `ranks` from mapping order into rank order. Hosts are ordered by their first appearance.
void number_ranks(v1::Numbering numbering, std::vector<MappedRank>& ranks);

}  // namespace rankd
