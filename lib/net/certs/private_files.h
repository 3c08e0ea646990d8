// The check that a daemon's secret is a secret.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/core/result.h"

namespace rankd {

// Fails if others can read or write the file, by its mode or its access list. Its owner, root, this
// process's user and the user "rankd" are not others, and nor is a group that exists only for them.
// `secret` names what the file holds, such as "a private key".
Result<> check_private_file(const std::string& path, std::string_view secret);

}  // namespace rankd
