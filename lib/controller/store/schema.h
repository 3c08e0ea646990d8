// The store's tables, and the operations on all of them.
#pragma once

#include <cstdint>
#include <string>

#include "lib/controller/store/database.h"

namespace rankd {

// Adding a table that older releases can ignore does not change the format. Format 2 keeps jobs'
// variables outside their events, so a release that reads only format 1 would start those jobs
// without variables.
inline constexpr int64_t kStoreFormat = 2;

enum class SqlDialect { kSqlite, kPostgres };

// The statements that make whichever tables are missing.
std::string schema_for(SqlDialect dialect);

// Like schema_for(), for reading an SQLite file of format 1. The tables of later formats are made
// as temporary tables, so the file keeps its format.
std::string schema_for_reading_format_1();

// Refuses the format of a newer release.
Result<> check_format(const Database& database, int64_t format);

// A backup outlives the jobs in it, and so leaves their variables out.
enum class CopyVariables { kYes, kNo };

// Copies a snapshot of a store, which may be in use, into a store that has never been used. A
// failed copy leaves nothing behind.
Result<> copy_tables(Database& from, Database& to, CopyVariables variables = CopyVariables::kYes);

}  // namespace rankd
