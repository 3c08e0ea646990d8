#pragma once

#include <cstdint>
#include <string_view>

#include "rankd/v1/job.pb.h"

namespace rankd {

// Asks for `size` spawned ranks on `hosts`, the value of MPI's "host" info key: a list such as
// "n1,n2:4". Hosts without a count share the ranks evenly, and an empty list allows any host.
void place_spawned_ranks(uint32_t size, std::string_view hosts, v1::App& app);

}  // namespace rankd
