#include "lib/controller/store/schema.h"

#include <array>
#include <vector>

namespace rankd {
namespace {

// Each value of bytes but a key, a name or a topology is a sealed message. The newest job,
// allocation and cluster event are never deleted, so that no number is used twice.
constexpr const char* kTables = R"(
  CREATE TABLE IF NOT EXISTS jobs (id {number} PRIMARY KEY, uid {number} NOT NULL,
      key {bytes} NOT NULL, header {bytes} NOT NULL, ended_ns {number}, summary {bytes});
  CREATE INDEX IF NOT EXISTS jobs_by_key ON jobs (uid, key);
  CREATE INDEX IF NOT EXISTS jobs_by_end ON jobs (ended_ns);
  CREATE TABLE IF NOT EXISTS events (job {number} NOT NULL, position {number} NOT NULL,
      event {bytes} NOT NULL, UNIQUE (job, position));
  CREATE TABLE IF NOT EXISTS nodes (name {bytes} PRIMARY KEY, topology {number} NOT NULL,
      node {bytes} NOT NULL);
  CREATE TABLE IF NOT EXISTS allocations (id {number} PRIMARY KEY, key {bytes} NOT NULL,
      released {number} NOT NULL, allocation {bytes} NOT NULL);
  CREATE INDEX IF NOT EXISTS allocations_by_key ON allocations (key);
  CREATE TABLE IF NOT EXISTS cluster_events (position {number} PRIMARY KEY, event {bytes} NOT NULL);
  CREATE TABLE IF NOT EXISTS daily_usage (position {number} PRIMARY KEY, sums {bytes} NOT NULL);
  CREATE TABLE IF NOT EXISTS unwritten_accounts (job {number} PRIMARY KEY, line {bytes} NOT NULL);
  CREATE TABLE IF NOT EXISTS revoked (name {bytes} PRIMARY KEY);
  CREATE TABLE IF NOT EXISTS marks (name {bytes} PRIMARY KEY, mark {bytes} NOT NULL);
)";

// An empty value in `variables` stands for variables that a backup has left out.
constexpr const char* kTablesOfFormat2 = R"(
  CREATE {table} IF NOT EXISTS variables (job {number} PRIMARY KEY, encrypted {bytes} NOT NULL);
  CREATE {table} IF NOT EXISTS variable_keys (job {number} PRIMARY KEY, key {bytes} NOT NULL);
  CREATE {table} IF NOT EXISTS doubted_jobs (job {number} PRIMARY KEY);
  CREATE {table} IF NOT EXISTS account_claims (job {number} PRIMARY KEY, file {bytes} NOT NULL,
      epoch {number} NOT NULL, time_ns {number} NOT NULL);
)";

constexpr const char* kSqliteTables = R"(
  CREATE TABLE IF NOT EXISTS topologies (id INTEGER PRIMARY KEY, xml BLOB NOT NULL UNIQUE);
  CREATE TABLE IF NOT EXISTS rank_requests (job INTEGER NOT NULL, key BLOB NOT NULL,
      record BLOB NOT NULL, UNIQUE (job, key));
)";

// PostgreSQL's ordinary index refuses a value of more than 2 KiB. Its statistics of a column have
// samples of the values.
constexpr const char* kPostgresTables = R"(
  CREATE TABLE IF NOT EXISTS topologies (id BIGINT PRIMARY KEY, xml BYTEA NOT NULL);
  CREATE INDEX IF NOT EXISTS topologies_by_xml ON topologies USING hash (xml);
  CREATE TABLE IF NOT EXISTS rank_requests (job BIGINT NOT NULL, key BYTEA NOT NULL,
      record BYTEA NOT NULL);
  CREATE INDEX IF NOT EXISTS rank_requests_by_job ON rank_requests (job);
  CREATE INDEX IF NOT EXISTS rank_requests_by_key ON rank_requests USING hash (key);
  ALTER TABLE variable_keys ALTER COLUMN key SET STATISTICS 0;
)";

struct TableCopy {
  const char* select;
  const char* insert;
};

constexpr auto kWholeTables = std::to_array<TableCopy>({
    {"SELECT * FROM jobs", "INSERT INTO jobs VALUES ($1, $2, $3, $4, $5, $6)"},
    {"SELECT * FROM topologies", "INSERT INTO topologies VALUES ($1, $2)"},
    {"SELECT * FROM nodes", "INSERT INTO nodes VALUES ($1, $2, $3)"},
    {"SELECT * FROM allocations", "INSERT INTO allocations VALUES ($1, $2, $3, $4)"},
    {"SELECT * FROM rank_requests", "INSERT INTO rank_requests VALUES ($1, $2, $3)"},
    {"SELECT * FROM cluster_events", "INSERT INTO cluster_events VALUES ($1, $2)"},
    {"SELECT * FROM daily_usage", "INSERT INTO daily_usage VALUES ($1, $2)"},
    {"SELECT * FROM unwritten_accounts", "INSERT INTO unwritten_accounts VALUES ($1, $2)"},
    {"SELECT * FROM revoked", "INSERT INTO revoked VALUES ($1) ON CONFLICT DO NOTHING"},
    {"SELECT * FROM doubted_jobs", "INSERT INTO doubted_jobs VALUES ($1)"},
    {"SELECT * FROM account_claims", "INSERT INTO account_claims VALUES ($1, $2, $3, $4)"},
    {"SELECT * FROM marks", "INSERT INTO marks VALUES ($1, $2)"},
});

Result<> copy_rows(Database& from, Database& to, TableCopy table,
                   std::initializer_list<Database::Value> arguments = {}) {
  return from.run(table.select, arguments, [&](const Database::Row& row) {
    std::vector<Database::Value> values;
    values.reserve(row.size());
    for (int column = 0; column < row.size(); ++column) values.push_back(row.value(column));
    return to.run_with(table.insert, values, nullptr);
  });
}

Result<> copy_variables(Database& from, Database& to, CopyVariables wanted) {
  constexpr const char* kInsert = "INSERT INTO variables VALUES ($1, $2)";
  if (wanted == CopyVariables::kYes) {
    RANKD_TRY(copy_rows(
        from, to, {"SELECT * FROM variable_keys", "INSERT INTO variable_keys VALUES ($1, $2)"}));
  }
  return from.run("SELECT job FROM variables", {}, [&](const Database::Row& row) {
    if (wanted == CopyVariables::kNo) return to.run(kInsert, {row.number(0), std::string_view()});
    return copy_rows(from, to, {"SELECT * FROM variables WHERE job = $1", kInsert},
                     {row.number(0)});
  });
}

std::string in_dialect(const char* script, SqlDialect dialect, const char* table = "TABLE") {
  const bool is_sqlite = dialect == SqlDialect::kSqlite;
  return fmt::format(fmt::runtime(script), fmt::arg("table", table),
                     fmt::arg("number", is_sqlite ? "INTEGER" : "BIGINT"),
                     fmt::arg("bytes", is_sqlite ? "BLOB" : "BYTEA"));
}

}  // namespace

std::string schema_for(SqlDialect dialect) {
  return in_dialect(kTables, dialect) + in_dialect(kTablesOfFormat2, dialect) +
         (dialect == SqlDialect::kSqlite ? kSqliteTables : kPostgresTables);
}

std::string schema_for_reading_format_1() {
  return in_dialect(kTables, SqlDialect::kSqlite) + kSqliteTables +
         in_dialect(kTablesOfFormat2, SqlDialect::kSqlite, "TEMPORARY TABLE");
}

Result<> check_format(const Database& database, int64_t format) {
  if (format <= kStoreFormat) return {};
  return fail_as(ErrorKind::kConflict, "{} has format {}, from a newer release; this one reads {}",
                 database.name(), format, kStoreFormat);
}

Result<> copy_tables(Database& from, Database& to, CopyVariables variables) {
  const auto copy = [&]() -> Result<> {
    if (RANKD_TRY(to.number("SELECT (SELECT count(*) FROM jobs) + (SELECT count(*) FROM nodes) + "
                            "(SELECT count(*) FROM cluster_events)")) > 0) {
      return fail_as(ErrorKind::kConflict, "{} is in use already, and nothing was copied",
                     to.name());
    }
    // A controller that has merely started has named the cluster.
    RANKD_TRY(to.run("DELETE FROM marks"));
    for (const TableCopy table : kWholeTables) RANKD_TRY(copy_rows(from, to, table));
    RANKD_TRY(copy_variables(from, to, variables));
    // A job at a time, since libpq holds a whole result in memory.
    return from.run("SELECT id FROM jobs ORDER BY id", {}, [&](const Database::Row& row) {
      return copy_rows(
          from, to,
          {"SELECT * FROM events WHERE job = $1", "INSERT INTO events VALUES ($1, $2, $3)"},
          {row.number(0)});
    });
  };
  return from.transact([&] { return to.transact(copy); }, Database::Access::kRead);
}

}  // namespace rankd
