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

// Records in a copy that it is a backup, so that a controller that starts from the copy knows that
// the cluster has moved on. `made_ns` is a time just before the copying began.
Result<> mark_as_backup(Database& copy, int64_t made_ns);

}  // namespace rankd
