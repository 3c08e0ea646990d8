#include "lib/controller/store/sqlite_database.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include <map>
#include <utility>
#include <vector>

#include "lib/base/os/files.h"
#include "lib/controller/store/schema.h"

namespace rankd {
namespace {

// "rank", in the file's application_id.
constexpr int64_t kApplicationId = 0x72616e6b;
constexpr int kLockWaitMs = 5000;

class SqliteRow : public Database::Row {
 public:
  explicit SqliteRow(sqlite3_stmt* statement) : statement_(statement) {}

  int size() const override { return sqlite3_column_count(statement_); }
  Database::Value value(int column) const override {
    const int type = sqlite3_column_type(statement_, column);
    if (type == SQLITE_NULL) return nullptr;
    if (type == SQLITE_INTEGER) return int64_t{sqlite3_column_int64(statement_, column)};
    const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    return std::string_view(data, sqlite3_column_bytes(statement_, column));
  }

 private:
  sqlite3_stmt* statement_;
};

class SqliteDatabase : public Database {
 public:
  explicit SqliteDatabase(std::string path) : path_(std::move(path)) {}

  Result<> connect() {
    sqlite3* connection = nullptr;
    const int status = sqlite3_open_v2(path_.c_str(), &connection,
                                       SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
    connection_.reset(connection);
    if (status != SQLITE_OK) return failure();
    sqlite3_busy_timeout(connection, kLockWaitMs);
    return {};
  }

  const std::string& name() const override { return path_; }

  Result<> execute(const char* script) override {
    if (sqlite3_exec(connection_.get(), script, nullptr, nullptr, nullptr) != SQLITE_OK) {
      return failure();
    }
    return {};
  }

  Result<> run_with(const char* sql, std::span<const Value> values, const OnRow& on_row) override {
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
      if (status == SQLITE_OK) status = bind(statement, index++, value);
    }
    Result<> result;
    while (result && (status == SQLITE_OK || status == SQLITE_ROW)) {
      status = sqlite3_step(statement);
      if (status == SQLITE_ROW && on_row) result = on_row(SqliteRow(statement));
    }
    if (result && status != SQLITE_DONE) result = failure();
    sqlite3_reset(statement);
    return result;
  }

  // Pages that are written to the log and then rolled back leave it longer, for the next commit.
  Result<> reserve_room() override {
    Result<> result = begin(Access::kWrite);
    if (result) result = run("INSERT INTO marks VALUES ('room', zeroblob(128 * 1024))");
    if (const int status = result ? sqlite3_db_cacheflush(connection_.get()) : SQLITE_OK;
        status != SQLITE_OK)
      result = fail_as(ErrorKind::kSystem, "{}: {}", path_, sqlite3_errstr(status));
    std::ignore = run("ROLLBACK");
    return result;
  }

  // secure_delete overwrites deleted rows, but not the copies that moving a row between pages
  // leaves.
  Result<> purge(Purge table) override {
    // A purge that a reader would defeat is not begun.
    if (table == Purge::kEvents) RANKD_TRY(empty_log());
    RANKD_TRY(table == Purge::kEvents ? execute("VACUUM")
                                      : transact([this] { return rewrite_keys(); }));
    return empty_log();
  }

 private:
  struct Close {
    void operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }
    void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
  };

  static int bind(sqlite3_stmt* statement, int index, const Value& value) {
    if (const auto* number = std::get_if<int64_t>(&value))
      return sqlite3_bind_int64(statement, index, *number);
    const auto* bytes = std::get_if<std::string_view>(&value);
    if (bytes == nullptr) return sqlite3_bind_null(statement, index);
    return sqlite3_bind_blob64(statement, index, bytes->empty() ? "" : bytes->data(), bytes->size(),
                               nullptr);
  }

  Result<> rewrite_keys() {
    std::vector<std::pair<int64_t, std::string>> keys;
    RANKD_TRY(run("SELECT job, key FROM variable_keys", {}, [&](const Row& row) -> Result<> {
      keys.emplace_back(row.number(0), row.bytes(1));
      return {};
    }));
    RANKD_TRY(run("DELETE FROM variable_keys"));
    for (const auto& [job, key] : keys)
      RANKD_TRY(run("INSERT INTO variable_keys VALUES ($1, $2)", {job, key}));
    return {};
  }

  // Waits for readers just long enough for a look-up to end, but not a backup.
  Result<> empty_log() {
    constexpr int kReaderWaitMs = 20;
    sqlite3_busy_timeout(connection_.get(), kReaderWaitMs);
    const Result<int64_t> is_blocked = number("PRAGMA wal_checkpoint(TRUNCATE)");
    sqlite3_busy_timeout(connection_.get(), kLockWaitMs);
    if (RANKD_TRY(is_blocked) == 0) return {};
    return fail_as(ErrorKind::kBusy, "another connection is reading {}", path_);
  }

  Result<> begin(Access access) override {
    return access == Access::kWrite ? run("BEGIN IMMEDIATE") : run("BEGIN");
  }

  Failure failure() const {
    return fail_as(ErrorKind::kSystem, "{}: {}", path_, sqlite3_errmsg(connection_.get()));
  }

  std::string path_;
  std::unique_ptr<sqlite3, Close> connection_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, Close>> statements_;
};

// A store of an earlier format is about to be written to, and a damaged one must be left as it is.
Result<> check_before_adding_tables(Database& database) {
  return database.run("PRAGMA quick_check(1)", {}, [&](const Database::Row& row) -> Result<> {
    if (row.bytes(0) == "ok") return {};
    return fail_as(ErrorKind::kSystem, "{} is malformed: {}", database.name(), row.bytes(0));
  });
}

}  // namespace

Result<std::unique_ptr<Database>> open_sqlite(const std::string& path, SqliteUse use) {
  const bool must_exist = use == SqliteUse::kExistingCopy;
  // It holds users' environments. SQLite gives its other files the mode of this one.
  if (access(path.c_str(), R_OK) != 0)
    RANKD_TRY(open_file(path, must_exist ? O_RDONLY : O_RDWR | O_CREAT, 0600));
  auto database = std::make_unique<SqliteDatabase>(path);
  RANKD_TRY(database->connect());
  const bool is_new =
      RANKD_TRY(database->number("SELECT count(*) FROM sqlite_schema")) == 0 && !must_exist;
  if (!is_new && RANKD_TRY(database->number("PRAGMA application_id")) != kApplicationId) {
    return fail_as(ErrorKind::kSystem, "{} is not a rankctld database", path);
  }
  const int64_t format = RANKD_TRY(database->number("PRAGMA user_version"));
  RANKD_TRY(check_format(*database, format));
  const bool is_older = !is_new && format < kStoreFormat;
  if (is_older) RANKD_TRY(check_before_adding_tables(*database));
  if (use == SqliteUse::kLive) RANKD_TRY(database->execute("PRAGMA journal_mode = WAL"));
  RANKD_TRY(database->execute("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"));
  std::string script =
      is_older && must_exist ? schema_for_reading_format_1() : schema_for(SqlDialect::kSqlite);
  if (is_new || (is_older && !must_exist)) {
    script += fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {};", kApplicationId,
                          kStoreFormat);
  }
  // It takes the write lock only if a table is missing.
  RANKD_TRY(database->transact([&] { return database->execute(script.c_str()); },
                               Database::Access::kRead));
  return database;
}

}  // namespace rankd
