#include <endian.h>

#include <cstring>
#include <map>
#include <vector>

#include "lib/base/core/time.h"
#include "lib/base/os/clock.h"
#include "lib/controller/store/postgres_connection.h"
#include "lib/controller/store/schema.h"

namespace rankd {
namespace {

// The types' numbers in pg_type, which never change.
constexpr Oid kBytesType = 17;
constexpr Oid kNumberType = 20;
constexpr int kBinary = 1;
constexpr std::string_view kLockTimeoutState = "55P03";

// A commit must have reached the disk, and a quiet cluster must keep its sessions.
constexpr const char* kSessionSettings = R"(
  SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
  SET idle_session_timeout = 0;
)";

// A controller that was suspended in a transaction would otherwise keep the epoch's row for ever.
constexpr const char* kEndOtherSessions = R"(
  SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user
      AND application_name = 'rankctld' AND pid <> pg_backend_pid();
  CREATE TABLE IF NOT EXISTS controller (format BIGINT NOT NULL, epoch BIGINT NOT NULL);
)";

class PostgresRow : public Database::Row {
 public:
  PostgresRow(const PGresult* result, int row) : result_(result), row_(row) {}

  int size() const override { return PQnfields(result_); }
  Database::Value value(int column) const override {
    if (PQgetisnull(result_, row_, column) != 0) return nullptr;
    const char* data = PQgetvalue(result_, row_, column);
    if (PQftype(result_, column) != kNumberType)
      return std::string_view(data, PQgetlength(result_, row_, column));
    uint64_t number = 0;
    std::memcpy(&number, data, sizeof(number));
    return static_cast<int64_t>(be64toh(number));
  }

 private:
  const PGresult* result_;
  int row_;
};

// Values in libpq's binary form. The type of NULL is left to the server.
struct Parameters {
  explicit Parameters(std::span<const Database::Value> values) : numbers(values.size()) {
    for (size_t at = 0; at < values.size(); ++at) {
      if (const auto* number = std::get_if<int64_t>(&values[at])) {
        numbers[at] = htobe64(*number);
        add(kNumberType, reinterpret_cast<const char*>(&numbers[at]), sizeof(uint64_t));
      } else if (const auto* bytes = std::get_if<std::string_view>(&values[at])) {
        add(kBytesType, bytes->empty() ? "" : &bytes->front(), bytes->size());
      } else {
        add(0, nullptr, 0);
      }
    }
  }
  void add(Oid type, const char* start, size_t size) {
    types.push_back(type);
    data.push_back(start);
    sizes.push_back(static_cast<int>(size));
    formats.push_back(kBinary);
  }

  std::vector<uint64_t> numbers;
  std::vector<Oid> types;
  std::vector<const char*> data;
  std::vector<int> sizes;
  std::vector<int> formats;
};

class PostgresDatabase : public Database {
 public:
  // Without an epoch, its transactions check none.
  PostgresDatabase(PostgresConnection connection, uint64_t epoch, OnDatabaseLost on_lost)
      : connection_(std::move(connection)),
        name_(fmt::format("the database \"{}\"", PQdb(connection_.get()))),
        epoch_(epoch),
        on_lost_(std::move(on_lost)) {}

  const std::string& name() const override { return name_; }

  Result<> execute(const char* script) override {
    RANKD_TRY(checked(PQexec(connection_.get(), script)));
    return {};
  }

  Result<> run_with(const char* sql, std::span<const Value> values, const OnRow& on_row) override {
    const Parameters parameters(values);
    const auto count = static_cast<int>(values.size());
    if (!statements_.contains(sql)) {
      const std::string name = std::to_string(statements_.size());
      RANKD_TRY(
          checked(PQprepare(connection_.get(), name.c_str(), sql, count, parameters.types.data())));
      statements_[sql] = name;
    }
    const PostgresResult result = RANKD_TRY(checked(
        PQexecPrepared(connection_.get(), statements_[sql].c_str(), count, parameters.data.data(),
                       parameters.sizes.data(), parameters.formats.data(), kBinary)));
    for (int row = 0; on_row && row < PQntuples(result.get()); ++row)
      RANKD_TRY(on_row(PostgresRow(result.get(), row)));
    return {};
  }

  // VACUUM FULL copies the rows that some session can still see to a new file, and empties the old
  // one. The statistics of a table have samples of its rows.
  Result<> purge(Purge table) override {
    const Result<int64_t> readers = number(
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
        "AND backend_xmin IS NOT NULL AND backend_type = 'client backend' AND pid <> "
        "pg_backend_pid()");
    if (readers.value_or(0) > 0)
      return fail_as(ErrorKind::kBusy, "another session is reading {}", name_);
    RANKD_TRY(execute("SET lock_timeout = '100ms'"));
    Result<> done = execute(table == Purge::kEvents ? "VACUUM (FULL, ANALYZE) events"
                                                    : "VACUUM FULL variable_keys");
    if (done && table == Purge::kEvents) done = execute("VACUUM FULL pg_statistic");
    RANKD_TRY(execute("RESET lock_timeout"));
    return done;
  }

 private:
  // Until this transaction ends, the row's lock keeps a takeover from reading the store.
  Result<> begin(Access access) override {
    if (access == Access::kRead) return run("BEGIN ISOLATION LEVEL REPEATABLE READ");
    RANKD_TRY(run("BEGIN"));
    if (epoch_ == 0 ||
        std::cmp_equal(RANKD_TRY(number("SELECT epoch FROM controller FOR SHARE")), epoch_))
      return {};
    return lose(fail_as(ErrorKind::kUnavailable, "another controller has taken over"));
  }

  Result<PostgresResult> checked(PGresult* answer) {
    PostgresResult result(answer);
    const ExecStatusType status = PQresultStatus(answer);
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) return result;
    const Failure failure = postgres_failure(connection_.get());
    if (const char* state = PQresultErrorField(answer, PG_DIAG_SQLSTATE);
        state != nullptr && state == kLockTimeoutState)
      return fail_as(ErrorKind::kBusy, "{}", failure.error().message);
    return failure.error().kind == ErrorKind::kUnavailable ? lose(failure) : failure;
  }

  Failure lose(const Failure& failure) const {
    if (on_lost_) on_lost_(failure.error());
    return failure;
  }

  PostgresConnection connection_;
  std::string name_;
  uint64_t epoch_;
  OnDatabaseLost on_lost_;
  std::map<const char*, std::string> statements_;
};

}  // namespace

Result<std::unique_ptr<Database>> open_postgres(const PostgresOptions& options, uint64_t epoch,
                                                const OnDatabaseLost& on_lost) {
  auto database = std::make_unique<PostgresDatabase>(
      RANKD_TRY(connect_postgres(options, "rankctld")), epoch, on_lost);
  RANKD_TRY(database->execute(kSessionSettings));
  return database;
}

Result<uint64_t> begin_epoch(const PostgresOptions& options) {
  const std::unique_ptr<Database> database = RANKD_TRY(open_postgres(options, 0));
  RANKD_TRY(database->execute(kEndOtherSessions));
  int64_t epoch = 0;
  RANKD_TRY(database->transact([&]() -> Result<> {
    RANKD_TRY(database->run("LOCK TABLE controller"));
    RANKD_TRY(
        check_format(*database, RANKD_TRY(database->number("SELECT format FROM controller"))));
    RANKD_TRY(database->execute(schema_for(SqlDialect::kPostgres).c_str()));
    // With the time, it also rises in a database that is new or has been restored.
    epoch = std::max(RANKD_TRY(database->number("SELECT epoch FROM controller")) + 1,
                     wall_ns() / kMillisecond);
    RANKD_TRY(database->run("DELETE FROM controller"));
    return database->run("INSERT INTO controller VALUES ($1, $2)", {kStoreFormat, epoch});
  }));
  return epoch;
}

}  // namespace rankd
