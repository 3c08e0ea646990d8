// The jobs whose shepherds exchange something before any rank starts.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "rankd/v1/job.pb.h"

namespace rankd {

inline bool brings_files(const v1::JobSpec& spec) {
  return spec.has_preload() && spec.preload().carrier() == 0;
}

// The command of a job that only keeps a sweep's files on its hosts. A scheduler's signals are for
// the tasks.
inline constexpr std::array<std::string_view, 3> kCarrierCommand{
    "/bin/sh", "-c", "trap '' HUP INT QUIT TERM USR1 USR2; exec sleep 2147483647"};

// Whether the job is such a one, and has no way to run anything else. It needs no core of its own.
inline bool only_carries_files(const v1::JobSpec& spec) {
  return brings_files(spec) && !spec.preload().programs() && spec.apps_size() == 1 &&
         std::ranges::equal(spec.apps(0).argv(), kCarrierCommand) &&
         spec.apps(0).environment().empty() && spec.environment().empty() &&
         spec.rank_environment().empty() && spec.overrides().empty() &&
         spec.placement().if_busy() == v1::IF_BUSY_SHARE;
}

// As after wire-up, each shepherd of such a job stays until all ranks have ended, since another
// node may still need what passes through it.
inline bool needs_preparation(const v1::JobSpec& spec) {
  return brings_files(spec) || spec.environment_preset() == v1::ENVIRONMENT_PRESET_TORCH;
}

}  // namespace rankd
