#pragma once

#include <memory>
#include <string>

#include "lib/controller/store/database.h"

namespace rankd {

// A live store has a write-ahead log beside it, so that it can be read while it is written. A copy
// is a single file.
enum class SqliteUse { kLive, kNewCopy, kExistingCopy };

// Opens the store's tables in an SQLite file. A missing file is made, except for kExistingCopy.
// Refuses a file that is damaged, that a newer release wrote, or that is not a rankctld database.
Result<std::unique_ptr<Database>> open_sqlite(const std::string& path,
                                              SqliteUse use = SqliteUse::kLive);

}  // namespace rankd
