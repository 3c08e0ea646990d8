#pragma once

#include "lib/base/core/result.h"
#include "rankd/wire/client.pb.h"

namespace rankd {

// Refuses the values that rankrun and rankctl never write, and that would otherwise be ignored. The
// controller checks the rest, for every kind of client.
Result<> check_api_request(const wire::Request& request);

}  // namespace rankd
