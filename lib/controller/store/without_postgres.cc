// For a build that has no libpq.
#include "lib/controller/store/postgres.h"

namespace rankd {
namespace {

Failure left_out() {
  return fail_as(ErrorKind::kUnsupported,
                 "this rankctld was built without libpq; remove `database`");
}

}  // namespace

Result<PostgresSecrets> find_postgres_secrets(const std::string& /*connection*/) {
  return left_out();
}

Result<std::unique_ptr<PostgresLock>> PostgresLock::connect(const PostgresOptions& /*options*/) {
  return left_out();
}

Result<uint64_t> begin_epoch(const PostgresOptions& /*options*/) { return left_out(); }

Result<std::unique_ptr<Database>> open_postgres(const PostgresOptions& /*options*/,
                                                uint64_t /*epoch*/,
                                                const OnDatabaseLost& /*on_lost*/) {
  return left_out();
}

}  // namespace rankd
