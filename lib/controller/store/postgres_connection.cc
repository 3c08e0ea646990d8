#include "lib/controller/store/postgres_connection.h"

#include <algorithm>
#include <array>
#include <map>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

// The keys that the string itself sets, without those of the environment or of a service file.
Result<std::map<std::string, std::string>> parse_connection(const std::string& connection) {
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> parsed(
      PQconninfoParse(connection.c_str(), nullptr), PQconninfoFree);
  if (!parsed) {
    return fail(R"(database must be a connection string of libpq, such as "host=db dbname=rankd")");
  }
  std::map<std::string, std::string> keys;
  for (const PQconninfoOption* option = parsed.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr && *option->val != '\0') keys[option->keyword] = option->val;
  }
  return keys;
}

}  // namespace

Result<PostgresSecrets> find_postgres_secrets(const std::string& connection) {
  std::map<std::string, std::string> keys = RANKD_TRY(parse_connection(connection));
  return PostgresSecrets{keys.contains("password") || keys.contains("sslpassword"),
                         keys["passfile"]};
}

Result<PostgresConnection> connect_postgres(const PostgresOptions& options, const char* role) {
  // Linux refuses a longer time before the first keepalive.
  constexpr std::chrono::milliseconds kLongestSilence = std::chrono::seconds(32'767);
  const int64_t silence_ms = std::min(options.takeover_time, kLongestSilence).count();
  const std::string limit_ms = std::to_string(silence_ms);
  const std::string limit_s = std::to_string(std::max<int64_t>(silence_ms / 1000, 2));
  const bool chooses_tls = RANKD_TRY(parse_connection(options.connection)).contains("sslmode");
  // The site's string overrides what comes before it, and all of these override libpq's variables
  // and service files. libpq would prefer GSSAPI to TLS, and passes over a value that is empty.
  const std::array<const char*, 10> keys{
      "connect_timeout",          "tcp_user_timeout", "keepalives_idle",
      "target_session_attrs",     "sslmode",          "gssencmode",
      "ssl_min_protocol_version", "dbname",           "application_name"};
  const std::array<const char*, 10> values{limit_s.c_str(),
                                           limit_ms.c_str(),
                                           limit_s.c_str(),
                                           "read-write",
                                           "verify-full",
                                           chooses_tls ? "" : "disable",
                                           "TLSv1.2",
                                           options.connection.c_str(),
                                           role};
  PostgresConnection connection(PQconnectdbParams(keys.data(), values.data(), 1));
  if (PQstatus(connection.get()) != CONNECTION_OK) {
    Failure failure = postgres_failure(connection.get());
    std::string& message = failure.error().message;
    if (!chooses_tls && (message.contains("SSL") || message.contains("certificate"))) {
      message +=
          "; over TCP the server must prove its name, so add its authority to `database` as "
          "sslrootcert=FILE, or choose another sslmode there";
    }
    return failure;
  }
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
