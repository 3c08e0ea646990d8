#pragma once

#include <memory>
#include <string>

#include "lib/controller/store/database.h"

namespace rankd {

// A controller's own store has a log beside it, so that it can be read while it is written. A copy
// is a single file.
enum class SqliteUse { kLive, kNewCopy, kExistingCopy };

// Opens the store's tables in an SQLite file. Except for the last use, it makes the file if there
// is none. Refuses a file that is damaged, that a newer release wrote, or that is not a rankctld
// database.
Result<std::unique_ptr<Database>> open_sqlite(const std::string& path,
                                              SqliteUse use = SqliteUse::kLive);

}  // namespace rankd
