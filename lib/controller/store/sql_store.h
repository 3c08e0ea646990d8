#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "lib/controller/logic/store.h"
#include "lib/controller/store/database.h"

namespace rankd {

// The store in the tables of schema.h.
std::unique_ptr<Store> make_store(std::unique_ptr<Database> database);

// As in StoredState, for a standby.
Result<std::vector<std::string>> load_revoked_certificates(Database& database);

// Notes in a copy that it is a backup, which the cluster will have moved on from. `made_ns` is a
// time just before it was copied.
Result<> mark_as_backup(Database& copy, int64_t made_ns);

}  // namespace rankd
