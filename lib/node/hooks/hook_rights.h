#pragma once

#include <string>

#include "lib/base/core/result.h"

namespace rankd {

// Fails if a user other than root and this process's own can change what runs under this absolute
// path: by writing to the file, or to any folder on the way to it, symbolic links included. A
// sticky folder such as /tmp is allowed where the entry in it is a trusted user's. A file that is
// missing passes, if only trusted users could make it. The call blocks while a file system hangs.
Result<> check_hook_rights(const std::string& path);

}  // namespace rankd
