// Look-ups in the system's user database. They can block for as long as a directory server takes to
// answer.
#pragma once

#include <optional>
#include <string>

#include "lib/base/os/process.h"

namespace rankd {

// The user's name, or the uid as text for a user who has none.
std::string user_name(uid_t uid);

// Gives nothing for a user who is not in the database, as in many containers.
std::optional<std::string> home_folder(uid_t uid);

// The user's ids, with the supplementary groups that a login would have.
Result<Credentials> find_user(const std::string& name);

Result<gid_t> find_group(const std::string& name);

}  // namespace rankd
