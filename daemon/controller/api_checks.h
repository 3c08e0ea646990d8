#pragma once

#include "lib/base/core/result.h"
#include "rankd/wire/client.pb.h"

namespace rankd {

// Refuses an API caller's values that would otherwise be ignored, such as an unknown enum value.
// rankrun and rankctl never send such values. The controller's logic checks the rest, for every
// kind of client.
Result<> check_api_request(const wire::Request& request);

}  // namespace rankd
