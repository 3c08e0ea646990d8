// What the store's sessions with PostgreSQL have in common.
#pragma once

#include <libpq-fe.h>

#include <memory>

#include "lib/controller/store/postgres.h"

namespace rankd {

struct PostgresCloser {
  void operator()(PGconn* connection) const { PQfinish(connection); }
  void operator()(PGresult* result) const { PQclear(result); }
};
using PostgresConnection = std::unique_ptr<PGconn, PostgresCloser>;
using PostgresResult = std::unique_ptr<PGresult, PostgresCloser>;

// `role` is what pg_stat_activity shows as the application's name.
Result<PostgresConnection> connect_postgres(const PostgresOptions& options, const char* role);

// The connection's last error. It is of the kind kUnavailable if the connection is gone.
Failure postgres_failure(const PGconn* connection);

}  // namespace rankd
