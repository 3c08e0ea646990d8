#include "daemon/controller/leadership.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <thread>

#include "lib/base/core/time.h"
#include "lib/base/loop/worker.h"
#include "lib/base/os/clock.h"

namespace rankd {
namespace {

constexpr std::chrono::milliseconds kLockRetryGap(250);
constexpr int kBeatsPerTakeover = 10;
// How long a standby must have more than twice our reach. After a pause of our own, that is time to
// read the nodes' messages and count again.
constexpr int64_t kOutdoneTime = 400 * kMillisecond;

}  // namespace

Leadership::Leadership(Loop& loop, PostgresOptions options, Callbacks callbacks)
    : loop_(loop), options_(std::move(options)), callbacks_(std::move(callbacks)) {
  run_on_own_thread([this] {
    keep(*acquire());
    // The lock is free now, and a standby must find that before our next start does.
    std::this_thread::sleep_for(3 * kLockRetryGap);
    callbacks_.on_lost({ErrorKind::kUnavailable, "it has given up its lock"});
  });
}

std::unique_ptr<PostgresLock> Leadership::acquire() {
  std::unique_ptr<PostgresLock> lock;
  const auto try_once = [&]() -> Result<bool> {
    if (!lock) lock = RANKD_TRY(PostgresLock::connect(options_));
    return lock->try_acquire(waiting_hosts_);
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
  int64_t outdone_since_ns = kNever;
  for (;; std::this_thread::sleep_for(options_.takeover_time / kBeatsPerTakeover)) {
    const int64_t until_ns =
        monotonic_ns() + std::chrono::nanoseconds(options_.takeover_time).count();
    if (const Result<> kept = lock.keep(); !kept) callbacks_.on_lost(kept.error());
    if (certain_until_ns_.exchange(until_ns) == 0) loop_.post([this] { callbacks_.on_taken(); });

    const size_t ours = served_hosts_;
    const size_t theirs = lock.reach_of_standbys();
    const int64_t now_ns = monotonic_ns();
    outdone_since_ns = theirs > 2 * ours ? std::min(outdone_since_ns, now_ns) : kNever;
    if (now_ns - outdone_since_ns >= kOutdoneTime) {
      spdlog::warn("handing over: {} hosts reach a standby, and only {} reach this one", theirs,
                   ours);
      return;
    }
  }
}

void Leadership::check() const {
  if (monotonic_ns() < certain_until_ns_) return;
  callbacks_.on_lost({ErrorKind::kUnavailable, "the database has not confirmed its lock in time"});
}

}  // namespace rankd
