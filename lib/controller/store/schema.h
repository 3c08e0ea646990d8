// The store's tables, and what is done to all of them.
#pragma once

#include <cstdint>
#include <string>

#include "lib/controller/store/database.h"

namespace rankd {

// A table that older releases can ignore does not change it. Format 2 has jobs' variables outside
// their events, so a release that reads format 1 would start those jobs without any.
inline constexpr int64_t kStoreFormat = 2;

enum class SqlDialect { kSqlite, kPostgres };

// The statements that make whichever tables are missing.
std::string schema_for(SqlDialect dialect);

// The same for reading an SQLite file of format 1. The tables of later formats are temporary, so
// the file keeps its format.
std::string schema_for_reading_format_1();

// Refuses the format of a newer release.
Result<> check_format(const Database& database, int64_t format);

// A backup outlives the jobs in it, and so leaves their variables out.
enum class CopyVariables { kYes, kNo };

// Copies one moment's state of a store, which may be in use, into one that has never been used. If
// it fails, it has copied nothing.
Result<> copy_tables(Database& from, Database& to, CopyVariables variables = CopyVariables::kYes);

}  // namespace rankd
