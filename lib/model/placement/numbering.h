// The last step of placement: the order in which a program's assignments get their ranks.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/model/placement/host_selection.h"

namespace rankd {

struct MappedRank {
  HostIndex host = 0;
  uint32_t object = 0;
  // An index into Plan.bindings.
  uint32_t binding = 0;
};

// Takes ranks in the order of mapping, and puts them in the order of their numbers. Hosts count in
// the order in which they first appear.
void number_ranks(v1::Numbering numbering, std::vector<MappedRank>& ranks);

}  // namespace rankd
