// Checks the permissions of a file that holds a daemon's secret.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/core/result.h"

namespace rankd {

// Fails if the file's mode or access list lets an outsider read or write it. Everyone is an
// outsider except the file's owner, root, this process's user, the user "rankd", and a group that
// exists only for these users. `secret` names the contents for the message, such as "a private
// key".
Result<> check_private_file(const std::string& path, std::string_view secret);

}  // namespace rankd
