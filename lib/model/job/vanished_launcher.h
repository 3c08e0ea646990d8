// A rankrun can exit while its node has no link to the controller. The controller then knows that
// launcher only by its job's idempotency key. So once the link is back, rankd attaches to the job
// in the launcher's place and leaves again, which kills the job. Only this file knows that such a
// request travels as a RunRequest with the largest offset.
#pragma once

#include <cstdint>
#include <string>

#include "rankd/wire/client.pb.h"

namespace rankd {

inline constexpr uint64_t kOffsetOfVanishedLauncher = UINT64_MAX;

// The request submits nothing, and gets none of the job's past events.
inline wire::RunRequest attach_for_vanished_launcher(const std::string& idempotency_key) {
  wire::RunRequest request;
  request.mutable_submit()->set_idempotency_key(idempotency_key);
  request.set_offset(kOffsetOfVanishedLauncher);
  return request;
}

inline bool is_for_vanished_launcher(const wire::RunRequest& request) {
  return request.offset() == kOffsetOfVanishedLauncher;
}

}  // namespace rankd
