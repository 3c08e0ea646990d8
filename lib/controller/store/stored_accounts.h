// The accounting lines that the store keeps until they are in a file, and the claims on them.
#pragma once

#include <string>
#include <vector>

#include "lib/controller/logic/store.h"
#include "lib/controller/store/database.h"

namespace rankd {

Result<std::vector<UnwrittenAccount>> load_unwritten_accounts(Database& database);
// Stores the changes' new lines and claims, and removes the lines that have been written.
Result<> store_accounts(Database& database, const Changes& changes);

// For a standby: writes the lines that were claimed for its file at `path` before the last
// takeover. Only a controller that sees the file can tell which of those lines the file already
// has.
Result<> finish_claimed_accounts(Database& database, const std::string& path);

}  // namespace rankd
