#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

#include "lib/base/loop/loop.h"
#include "lib/controller/store/postgres.h"

namespace rankd {

// Waits for the database's lock and then keeps it, on a thread of its own, so that a busy loop does
// not lose the lock. The lock is given up to a standby that far more nodes can reach, since this
// controller would otherwise mark those nodes down. This object must last until the process exits.
class Leadership {
 public:
  struct Callbacks {
    // These two are called on the loop. `on_waiting` gets each new reason for the wait.
    std::function<void(const std::string& why)> on_waiting;
    std::function<void()> on_taken;
    // This is called on any thread, and must not return.
    OnDatabaseLost on_lost;
  };

  Leadership(Loop& loop, PostgresOptions options, Callbacks callbacks);

  // Calls `on_lost` if another controller may have the lock by now, as after a suspension.
  void check() const;
  // The number of hosts whose nodes reach this controller, while it stands by and once it serves.
  void set_waiting_hosts(size_t hosts) { waiting_hosts_ = hosts; }
  void set_served_hosts(size_t hosts) { served_hosts_ = hosts; }

 private:
  std::unique_ptr<PostgresLock> acquire();
  // Keeps the lock, and returns once a standby should have it.
  void keep(PostgresLock& lock);

  Loop& loop_;
  PostgresOptions options_;
  Callbacks callbacks_;
  std::atomic<int64_t> certain_until_ns_ = 0;
  std::atomic<size_t> waiting_hosts_ = 0;
  // Starts high, so that no standby takes over before the real count is known.
  std::atomic<size_t> served_hosts_ = INT32_MAX;
};

}  // namespace rankd
