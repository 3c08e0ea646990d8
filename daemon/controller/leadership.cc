#include "daemon/controller/leadership.h"

#include <thread>

#include "lib/loop/worker.h"
#include "lib/os/clock.h"

namespace rankd {
namespace {

constexpr std::chrono::milliseconds kLockRetryGap(250);
constexpr int kBeatsPerTakeover = 10;

}  // namespace

Leadership::Leadership(Loop& loop, PostgresOptions options, Callbacks callbacks)
    : loop_(loop), options_(std::move(options)), callbacks_(std::move(callbacks)) {
  run_on_own_thread([this] { keep(*take()); });
}

std::unique_ptr<PostgresLock> Leadership::take() {
  std::unique_ptr<PostgresLock> lock;
  const auto try_once = [&]() -> Result<bool> {
    if (!lock) lock = RANKD_TRY(PostgresLock::connect(options_));
    return lock->try_take();
  };
  for (std::string told;; std::this_thread::sleep_for(kLockRetryGap)) {
    const Result<bool> taken = try_once();
    if (taken.value_or(false)) return lock;
    if (!taken) lock.reset();
    const std::string why =
        taken ? "it is a standby" : "it cannot use its database: " + taken.error().message;
    if (std::exchange(told, why) != why) loop_.post([this, why] { callbacks_.on_waiting(why); });
  }
}

void Leadership::keep(PostgresLock& lock) {
  for (;; std::this_thread::sleep_for(options_.takeover_time / kBeatsPerTakeover)) {
    const int64_t until_ns =
        monotonic_ns() + std::chrono::nanoseconds(options_.takeover_time).count();
    if (const Result<> kept = lock.keep(); !kept) callbacks_.on_lost(kept.error());
    if (certain_until_ns_.exchange(until_ns) == 0) loop_.post([this] { callbacks_.on_taken(); });
  }
}

void Leadership::check() const {
  if (monotonic_ns() < certain_until_ns_) return;
  callbacks_.on_lost({ErrorKind::kUnavailable, "the database has not confirmed its lock in time"});
}

}  // namespace rankd
