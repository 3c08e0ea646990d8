#include "lib/session/attempt/session_clock.h"

#include "lib/base/os/clock.h"

namespace rankd {
namespace {

class LoopTimer final : public SessionTimer {
 public:
  LoopTimer(Loop& loop, Task on_time) : timer_(loop, std::move(on_time)) {}

  void start(std::chrono::milliseconds delay) override { timer_.start(delay); }
  void start_unless_running(std::chrono::milliseconds delay) override {
    timer_.start_unless_running(delay);
  }
  void repeat(std::chrono::milliseconds period) override { timer_.repeat(period); }
  void stop() override { timer_.stop(); }

 private:
  Timer timer_;
};

}  // namespace

int64_t SystemClock::now_ns() const { return monotonic_ns(); }

int64_t SystemClock::date_ns() const { return wall_ns(); }

std::unique_ptr<SessionTimer> SystemClock::make_timer(Task on_time) {
  return std::make_unique<LoopTimer>(loop_, std::move(on_time));
}

}  // namespace rankd
