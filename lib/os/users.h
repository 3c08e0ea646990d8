// The system's user database. A look-up can take as long as a directory server does.
#pragma once

#include <optional>
#include <string>

#include "lib/os/process.h"

namespace rankd {

// The number itself, for a user without a name.
std::string user_name(uid_t uid);

// Nothing for a user without an entry, as in many containers.
std::optional<std::string> home_folder(uid_t uid);

// With the groups that a login would have.
Result<Credentials> find_user(const std::string& name);

}  // namespace rankd
