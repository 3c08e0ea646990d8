#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "lib/base/time.h"
#include "rankd/v1/status.pb.h"

namespace rankd {

struct ControllerSettings {
  // The only user of a personal cluster or a standalone run.
  std::optional<uint32_t> owner;
  bool allow_root = false;
  bool standalone = false;
  int64_t silence_limit_ns = 30 * kSecond;
  // Gives nanoseconds since the epoch, and never steps.
  std::function<int64_t()> clock;
  // Gives new unguessable text, for a job's secret and its namespace.
  std::function<std::string()> make_secret;
  // When the controller's certificate expires. Unset where it has none.
  std::function<int64_t()> certificate_expiry_ns;
};

// Who makes a request. The host takes it from the kernel or a certificate.
struct Caller {
  // For a resource manager: the user whom its request names, if any.
  v1::User user;
  bool resource_manager = false;
  // The node that vouches for the user, and whether it may vouch for anyone.
  std::string node;
  bool login = false;
};

}  // namespace rankd
