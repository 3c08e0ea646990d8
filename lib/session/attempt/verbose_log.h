#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#include "lib/base/core/time.h"
#include "lib/base/os/clock.h"

namespace rankd {

// Writes the lines of --verbose, including how long each stage of the launch took. A stage is timed
// from the end of the previous one, as rankrun sees it.
class VerboseLog {
 public:
  using Say = std::function<void(const std::string& message)>;

  VerboseLog(bool enabled, Say say) : enabled_(enabled), say_(std::move(say)) {}

  bool enabled() const { return enabled_; }
  // Redirects the lines. Once a job runs, they must go through the display, in order with the
  // ranks' output.
  void say_through(Say say) { say_ = std::move(say); }

  void note(const std::string& message) const {
    if (enabled_) say_(message);
  }
  void end_stage(std::string_view stage) {
    if (!enabled_) return;
    const int64_t now_ns = monotonic_ns();
    const auto took_ns = static_cast<double>(now_ns - std::exchange(stage_start_ns_, now_ns));
    say_(fmt::format("{} took {:.1f} ms", stage, took_ns / kMillisecond));
  }

 private:
  bool enabled_;
  Say say_;
  int64_t stage_start_ns_ = monotonic_ns();
};

}  // namespace rankd
