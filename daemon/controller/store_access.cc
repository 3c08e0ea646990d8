#include "daemon/controller/store_access.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/os/clock.h"
#include "lib/base/os/files.h"
#include "lib/base/os/users.h"
#include "lib/controller/store/schema.h"
#include "lib/controller/store/sql_store.h"
#include "lib/controller/store/sqlite_database.h"
#include "lib/net/certs/private_files.h"
#include "lib/service/daemon/daemon_main.h"

namespace rankd {
namespace {

// Keeps controllers from the store, for as long as it exists.
struct StoreLock {
  Fd folder;
  std::unique_ptr<PostgresLock> database;
};

Result<StoreLock> lock_store(const ControllerConfig& config) {
  StoreLock lock;
  if (config.database.empty()) {
    // The controller could not open the files that this would leave.
    if (struct stat status{};
        stat(config.state_dir.c_str(), &status) == 0 && status.st_uid != geteuid())
      return fail("run this as {}, who owns {}", user_name(status.st_uid), config.state_dir);
    lock.folder = RANKD_TRY(lock_state_folder(config.state_dir, 0700));
    return lock;
  }
  const PostgresOptions options = postgres_options(config);
  lock.database = RANKD_TRY(PostgresLock::connect(options));
  RANKD_TRY(lock.database->keep_until_closed());
  if (!RANKD_TRY(lock.database->try_acquire()))
    return fail_as(ErrorKind::kBusy,
                   "a controller is using the database; stop every rankctld first");
  RANKD_TRY(begin_epoch(options));
  return lock;
}

Result<> copy_to_file(const ControllerConfig& config, const std::string& path, bool as_backup) {
  RANKD_TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL));
  const auto copy = [&]() -> Result<> {
    const int64_t began_ns = wall_ns();
    const std::unique_ptr<Database> from = RANKD_TRY(open_database(config));
    const std::unique_ptr<Database> to = RANKD_TRY(open_sqlite(path, SqliteUse::kNewCopy));
    RANKD_TRY(copy_tables(*from, *to, as_backup ? CopyVariables::kNo : CopyVariables::kYes));
    return as_backup ? mark_as_backup(*to, began_ns) : Result<>();
  };
  const Result<> copied = copy();
  if (!copied) unlink(path.c_str());
  return copied;
}

std::string sqlite_path(const ControllerConfig& config) {
  return config.state_dir + "/rankctld.db";
}

}  // namespace

Result<> check_database_setting(const ControllerConfig& config) {
  if (config.database.empty()) return {};
  const PostgresSecrets secrets = RANKD_TRY(find_postgres_secrets(config.database));
  if (secrets.has_password) RANKD_TRY(check_private_file(config.file, "the database's password"));
  // libpq would pass over such a file, and the server would then only miss the password.
  if (struct stat status{}; stat(secrets.password_file.c_str(), &status) == 0 &&
                            S_ISREG(status.st_mode) &&
                            (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    return fail_as(ErrorKind::kDenied,
                   "{} holds the database's password, and has mode {:04o}; give it to the daemon's "
                   "user with mode 0600",
                   secrets.password_file, status.st_mode & 0777);
  }
  return {};
}

PostgresOptions postgres_options(const ControllerConfig& config) {
  return {config.database, std::chrono::milliseconds(config.takeover_ms)};
}

Result<std::unique_ptr<Database>> open_database(const ControllerConfig& config, uint64_t epoch,
                                                const OnDatabaseLost& on_lost) {
  if (config.database.empty()) return open_sqlite(sqlite_path(config));
  return open_postgres(postgres_options(config), epoch, on_lost);
}

Result<> back_up_store(const ControllerConfig& config, const std::string& path) {
  return copy_to_file(config, path, true);
}

Result<> export_store(const ControllerConfig& config, const std::string& path) {
  if (config.database.empty()) RANKD_TRY(open_file(sqlite_path(config), O_RDONLY));
  const StoreLock lock = RANKD_TRY(lock_store(config));
  return copy_to_file(config, path, false);
}

Result<> import_store(const ControllerConfig& config, const std::string& path) {
  // A store that no controller could start from is refused here.
  RANKD_TRY(make_store(RANKD_TRY(open_sqlite(path, SqliteUse::kExistingCopy)))->load());
  const std::unique_ptr<Database> from = RANKD_TRY(open_sqlite(path, SqliteUse::kExistingCopy));
  const StoreLock lock = RANKD_TRY(lock_store(config));
  const std::unique_ptr<Database> to = RANKD_TRY(open_database(config));
  return copy_tables(*from, *to);
}

}  // namespace rankd
