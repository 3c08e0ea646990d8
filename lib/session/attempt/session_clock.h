// Sessions read the time and start timers only through a SessionClock, so a test can skip a wait of
// ten minutes in an instant.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>

#include "lib/base/loop/loop.h"

namespace rankd {

// A timer of a SessionClock. Its methods mean the same as those of Timer.
class SessionTimer {
 public:
  virtual ~SessionTimer() = default;

  virtual void start(std::chrono::milliseconds delay) = 0;
  virtual void start_unless_running(std::chrono::milliseconds delay) = 0;
  virtual void repeat(std::chrono::milliseconds period) = 0;
  virtual void stop() = 0;
};

// A source of time and timers. Use it only on the loop's thread.
class SessionClock {
 public:
  virtual ~SessionClock() = default;

  // Monotonic time, for durations.
  virtual int64_t now_ns() const = 0;
  // Time since the Unix epoch, for reports.
  virtual int64_t date_ns() const = 0;
  // The clock must outlive the timer.
  virtual std::unique_ptr<SessionTimer> make_timer(Task on_time) = 0;
};

// The system's clocks, with timers that run on a loop.
class SystemClock final : public SessionClock {
 public:
  explicit SystemClock(Loop& loop) : loop_(loop) {}

  int64_t now_ns() const override;
  int64_t date_ns() const override;
  std::unique_ptr<SessionTimer> make_timer(Task on_time) override;

 private:
  Loop& loop_;
};

}  // namespace rankd
