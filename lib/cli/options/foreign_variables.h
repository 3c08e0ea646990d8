// The other launchers' variables and parameters that would change a result, and that rankrun cannot
// obey. Those that it obeys stand in the rows of the option table.
#pragma once

#include "lib/base/core/result.h"
#include "lib/cli/options/launch_variables.h"

namespace rankd {

// Fails with the name of the first such setting, and with what to do instead.
Result<> check_foreign_variables(const LaunchVariables& variables);

}  // namespace rankd
