#pragma once

#include "lib/config/config.h"
#include "lib/control/settings.h"

namespace rankd {

// Looks the users and groups up. Fails if one is unknown.
Result<SiteLimits> resolve_limits(const LimitsConfig& config);

}  // namespace rankd
