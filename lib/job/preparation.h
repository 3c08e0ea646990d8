// The jobs whose shepherds exchange something before any rank starts.
#pragma once

#include "rankd/v1/job.pb.h"

namespace rankd {

inline bool brings_files(const v1::JobSpec& spec) {
  return spec.has_preload() && spec.preload().carrier() == 0;
}

// As after wire-up, each shepherd of such a job stays until all ranks have ended, since another
// node may still need what passes through it.
inline bool needs_preparation(const v1::JobSpec& spec) {
  return brings_files(spec) || spec.environment_preset() == v1::ENVIRONMENT_PRESET_TORCH;
}

}  // namespace rankd
