#pragma once

#include <memory>
#include <string>

#include "lib/control/store.h"

namespace rankd {

// Opens the store in an SQLite file, and makes the file if there is none. Refuses a file that is
// damaged, that a newer release wrote, or that is not a rankctld database.
Result<std::unique_ptr<Store>> open_sqlite_store(const std::string& path);

}  // namespace rankd
