#include "lib/store/database.h"

#include <sqlite3.h>

namespace rankd {

int64_t Database::Row::number(int column) const { return sqlite3_column_int64(statement_, column); }

std::string_view Database::Row::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

void Database::Close::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }

void Database::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Failure Database::failure() const {
  return fail_as(ErrorKind::kSystem, "{}: {}", path_, sqlite3_errmsg(connection_.get()));
}

Result<Database> Database::open(const std::string& path) {
  Database database;
  database.path_ = path;
  sqlite3* connection = nullptr;
  const int status =
      sqlite3_open_v2(path.c_str(), &connection,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  database.connection_.reset(connection);
  if (status != SQLITE_OK) return database.failure();
  sqlite3_busy_timeout(connection, 5000);
  return database;
}

Result<> Database::execute(const char* script) {
  if (sqlite3_exec(connection_.get(), script, nullptr, nullptr, nullptr) != SQLITE_OK) {
    return failure();
  }
  return {};
}

Result<> Database::run(const char* sql, std::initializer_list<Value> values,
                       const std::function<Result<>(const Row&)>& on_row) {
  auto& kept = statements_[sql];
  sqlite3_stmt* statement = kept.get();
  if (statement == nullptr) {
    if (sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, nullptr) != SQLITE_OK) {
      return failure();
    }
    kept.reset(statement);
  }
  int status = SQLITE_OK;
  for (int index = 1; const Value& value : values) {
    if (status != SQLITE_OK) break;
    const auto* bytes = std::get_if<std::string_view>(&value);
    status = bytes == nullptr
                 ? sqlite3_bind_int64(statement, index++, std::get<int64_t>(value))
                 : sqlite3_bind_blob64(statement, index++, bytes->empty() ? "" : bytes->data(),
                                       bytes->size(), nullptr);
  }
  Result<> result;
  while (result && (status == SQLITE_OK || status == SQLITE_ROW)) {
    status = sqlite3_step(statement);
    if (status == SQLITE_ROW && on_row) result = on_row(Row(statement));
  }
  if (result && status != SQLITE_DONE) result = failure();
  sqlite3_reset(statement);
  return result;
}

Result<int64_t> Database::number(const char* sql, std::initializer_list<Value> values) {
  int64_t answer = 0;
  RANKD_TRY(run(sql, values, [&](const Row& row) -> Result<> {
    answer = row.number(0);
    return {};
  }));
  return answer;
}

Result<> Database::transact(const std::function<Result<>()>& work) {
  RANKD_TRY(run("BEGIN IMMEDIATE"));
  Result<> result = work();
  if (result) result = run("COMMIT");
  if (!result) std::ignore = run("ROLLBACK");
  return result;
}

}  // namespace rankd
