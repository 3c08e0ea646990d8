#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

#include "lib/loop/loop.h"
#include "lib/store/postgres.h"

namespace rankd {

// Waits for the database's lock and then keeps it, on a thread of its own, so that a busy loop does
// not lose it. It must last until the process exits.
class Leadership {
 public:
  struct Callbacks {
    // These two are called on the loop. The first gets each new reason for the wait.
    std::function<void(const std::string& why)> on_waiting;
    std::function<void()> on_taken;
    // This is called on any thread, and must not return.
    OnDatabaseLost on_lost;
  };

  Leadership(Loop& loop, PostgresOptions options, Callbacks callbacks);

  // Calls `on_lost` if another controller may have the lock by now, as after a suspension.
  void check() const;

 private:
  std::unique_ptr<PostgresLock> take();
  void keep(PostgresLock& lock);

  Loop& loop_;
  PostgresOptions options_;
  Callbacks callbacks_;
  std::atomic<int64_t> certain_until_ns_ = 0;
};

}  // namespace rankd
