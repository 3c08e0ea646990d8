#pragma once

#include <cstdint>

#include "rankd/v1/job.pb.h"

namespace rankd {

// It grows when jobs can ask for something that an older daemon would pass over without a word,
// and so run wrongly. Such a job is refused there. The first release has revision 0.
inline constexpr uint32_t kProtocolRevision = 2;
inline constexpr uint32_t kRevisionOfExec = 1;

inline uint32_t revision_needed(const v1::JobSpec& spec) {
  if (spec.preload().returns_results()) return 2;
  const bool is_new = spec.has_task() || spec.has_attempt() || spec.has_preload() ||
                      spec.environment_preset() != v1::ENVIRONMENT_PRESET_NONE ||
                      spec.ending().idle_timeout_ms() != 0 || spec.streams().has_pty();
  return is_new ? 1 : 0;
}

}  // namespace rankd
