#include "lib/shepherd/inspect/idle_watch.h"

#include <algorithm>

namespace rankd {

IdleWatch::IdleWatch(Loop& loop, std::chrono::milliseconds limit, Callbacks callbacks)
    : limit_(limit),
      gap_(std::clamp<int64_t>(limit.count() / 20, 10, 1000)),
      callbacks_(std::move(callbacks)),
      timer_(loop, [this] { tick(); }) {
  timer_.repeat(gap_);
}

void IdleWatch::tick() {
  constexpr int kUnexplainedSlowdown = 5;
  const Pause pause = callbacks_.find_pause();
  const bool is_paused = pause == Pause::kExplained;
  if (const uint64_t count = callbacks_.count_progress();
      std::exchange(progress_, count) != count) {
    silence_ = {};
  } else if (!is_paused) {
    silence_ += pause == Pause::kUnexplained ? gap_ / kUnexplainedSlowdown : gap_;
  }
  const bool idle = silence_ >= limit_ && !is_paused;
  if (std::exchange(told_, idle) != idle) callbacks_.tell_controller(idle);
}

}  // namespace rankd
