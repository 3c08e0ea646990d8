#pragma once

#include "lib/controller/logic/settings.h"
#include "lib/service/config/config.h"

namespace rankd {

// Looks the users and groups up. Fails if one is unknown.
Result<SiteLimits> resolve_limits(const LimitsConfig& config);

}  // namespace rankd
