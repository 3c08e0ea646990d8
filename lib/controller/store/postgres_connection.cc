#include "lib/controller/store/postgres_connection.h"

#include <algorithm>
#include <array>

#include "lib/base/core/text.h"

namespace rankd {

Result<> check_postgres_notation(const std::string& connection) {
  PQconninfoOption* parsed = PQconninfoParse(connection.c_str(), nullptr);
  if (parsed == nullptr) {
    return fail(R"(database must be a connection string of libpq, such as "host=db dbname=rankd")");
  }
  PQconninfoFree(parsed);
  return {};
}

Result<PostgresConnection> connect_postgres(const PostgresOptions& options, const char* role) {
  const std::string limit_ms = std::to_string(options.takeover_time.count());
  const std::string limit_s =
      std::to_string(std::max<int64_t>(options.takeover_time.count() / 1000, 2));
  // The site's string overrides what comes before it.
  const std::array<const char*, 7> keys{"connect_timeout", "tcp_user_timeout",
                                        "keepalives_idle", "target_session_attrs",
                                        "dbname",          "application_name"};
  const std::array<const char*, 7> values{
      limit_s.c_str(), limit_ms.c_str(),           limit_s.c_str(),
      "read-write",    options.connection.c_str(), role};
  PostgresConnection connection(PQconnectdbParams(keys.data(), values.data(), 1));
  if (PQstatus(connection.get()) != CONNECTION_OK) return postgres_failure(connection.get());
  // The first that can end a silent session, and so take a lock from a suspended controller.
  if (PQserverVersion(connection.get()) < 14'00'00)
    return fail_as(ErrorKind::kUnsupported, "the store needs PostgreSQL 14 or later");
  PQsetNoticeProcessor(connection.get(), [](void* /*context*/, const char* /*notice*/) {}, nullptr);
  return connection;
}

Failure postgres_failure(const PGconn* connection) {
  const std::string_view message = PQerrorMessage(connection);
  return fail_as(
      PQstatus(connection) == CONNECTION_OK ? ErrorKind::kSystem : ErrorKind::kUnavailable,
      "PostgreSQL: {}", trim(message.substr(0, message.find('\n'))));
}

}  // namespace rankd
