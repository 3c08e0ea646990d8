// The store in PostgreSQL, which several controllers may share. The controller that holds the
// database's lock serves. An epoch, and not the lock, keeps two controllers from writing: each
// controller raises the epoch before it reads the store, and every writing transaction checks the
// epoch.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "lib/controller/store/database.h"

namespace rankd {

struct PostgresOptions {
  // A connection string in libpq's notation. It may hold a password, so no message shows it. Unless
  // the string has an sslmode, a TCP connection must use TLS and verify the server's certificate.
  std::string connection;
  // The server gives the lock away once its holder has been silent for this long.
  std::chrono::milliseconds takeover_time{5000};
};

using OnDatabaseLost = std::function<void(const Error&)>;

// The secrets that a connection string has, or names.
struct PostgresSecrets {
  bool has_password = false;
  // Empty if the string names no password file.
  std::string password_file;
};

// Fails if the string is not in libpq's notation.
Result<PostgresSecrets> find_postgres_secrets(const std::string& connection);

// A session that can hold the lock. No call takes much longer than the takeover time, and after a
// failure the object is of no more use.
class PostgresLock {
 public:
  static Result<std::unique_ptr<PostgresLock>> connect(const PostgresOptions& options);
  virtual ~PostgresLock() = default;

  // Gives false if another session has the lock. The holder can see `reach`, which is the number of
  // hosts whose nodes reach this controller.
  virtual Result<bool> try_acquire(size_t reach = 0) = 0;
  // The greatest reach of the other sessions. 0 where the server does not show other sessions.
  virtual size_t reach_of_standbys() = 0;
  // Keeps the lock however long the session is silent, for work that cannot stop to call keep().
  virtual Result<> keep_until_closed() = 0;
  // Once this succeeds, the session has the lock for the takeover time, counted from the call.
  virtual Result<> keep() = 0;
};

// Shuts every earlier controller out, makes the tables that are missing, and gives the new epoch.
Result<uint64_t> begin_epoch(const PostgresOptions& options);

// `on_lost` is optional. It is called when the connection is gone or a later epoch has begun, on
// the thread that finds out. Whether the last commit took place may then be unknown.
Result<std::unique_ptr<Database>> open_postgres(const PostgresOptions& options, uint64_t epoch,
                                                const OnDatabaseLost& on_lost = nullptr);

}  // namespace rankd
