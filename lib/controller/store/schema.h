// The store's tables, and what is done to all of them.
#pragma once

#include <cstdint>
#include <string>

#include "lib/controller/store/database.h"

namespace rankd {

// A table that older releases can ignore does not change it.
inline constexpr int64_t kStoreFormat = 1;

enum class SqlDialect { kSqlite, kPostgres };

// The statements that make whichever tables are missing.
std::string schema_for(SqlDialect dialect);

// Refuses the format of a newer release.
Result<> check_format(const Database& database, int64_t format);

// Copies one moment's state of a store, which may be in use, into one that has never been used. If
// it fails, it has copied nothing.
Result<> copy_tables(Database& from, Database& to);

}  // namespace rankd
