#include <poll.h>

#include "lib/base/core/text.h"
#include "lib/base/core/time.h"
#include "lib/base/os/clock.h"
#include "lib/controller/store/postgres_connection.h"

namespace rankd {
namespace {

// A session's name is the one thing that it can show to others without a write, and that ends
// with it.
constexpr std::string_view kNameBeforeReach = "rankctld lock, reached by ";

class AdvisoryLock : public PostgresLock {
 public:
  AdvisoryLock(PostgresConnection connection, std::chrono::nanoseconds limit)
      : connection_(std::move(connection)), limit_(limit) {}

  // The key is "rankctld" in ASCII.
  Result<bool> try_acquire(size_t reach) override {
    const std::string answer =
        RANKD_TRY(ask(fmt::format("SELECT pg_try_advisory_lock(8241990200573848676), "
                                  "set_config('application_name', '{}{}', false)",
                                  kNameBeforeReach, reach)));
    return answer.starts_with('t');
  }

  size_t reach_of_standbys() override {
    const Result<std::string> answer =
        ask(fmt::format("SELECT max(substring(application_name FROM '^{}([0-9]{{1,9}})$')::int) "
                        "FROM pg_stat_activity "
                        "WHERE datname = current_database() AND pid <> pg_backend_pid()",
                        kNameBeforeReach));
    return parse_number<size_t>(answer.value_or("")).value_or(0);
  }

  Result<> keep_until_closed() override {
    RANKD_TRY(ask("SET idle_session_timeout = 0"));
    return {};
  }

  Result<> keep() override {
    RANKD_TRY(ask("SELECT 1"));
    return {};
  }

  // Gives the first value of the answer. A server that is suspended keeps its connections, so only
  // a deadline shows it.
  Result<std::string> ask(const std::string& sql) {
    PGconn* connection = connection_.get();
    const int64_t deadline_ns = monotonic_ns() + limit_.count();
    if (PQsendQuery(connection, sql.c_str()) != 1) return postgres_failure(connection);
    Result<std::string> answer;
    for (;;) {
      while (PQisBusy(connection) != 0) {
        const int64_t left_ms = (deadline_ns - monotonic_ns()) / kMillisecond;
        if (left_ms <= 0) return fail_as(ErrorKind::kUnavailable, "PostgreSQL does not answer");
        pollfd readable{.fd = PQsocket(connection), .events = POLLIN};
        poll(&readable, 1, static_cast<int>(left_ms));
        if (PQconsumeInput(connection) != 1) return postgres_failure(connection);
      }
      const PostgresResult result(PQgetResult(connection));
      if (!result) return answer;
      if (PQresultStatus(result.get()) == PGRES_FATAL_ERROR) answer = postgres_failure(connection);
      if (PQstatus(connection) != CONNECTION_OK) return postgres_failure(connection);
      if (PQntuples(result.get()) > 0) answer = PQgetvalue(result.get(), 0, 0);
    }
  }

 private:
  PostgresConnection connection_;
  std::chrono::nanoseconds limit_;
};

}  // namespace

Result<std::unique_ptr<PostgresLock>> PostgresLock::connect(const PostgresOptions& options) {
  auto lock = std::make_unique<AdvisoryLock>(RANKD_TRY(connect_postgres(options, "rankctld lock")),
                                             options.takeover_time);
  RANKD_TRY(lock->ask(fmt::format("SET idle_session_timeout = {}", options.takeover_time.count())));
  return lock;
}

}  // namespace rankd
