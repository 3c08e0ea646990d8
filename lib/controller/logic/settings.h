#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/limits.h"
#include "lib/base/core/result.h"
#include "lib/base/core/time.h"
#include "rankd/v1/status.pb.h"

namespace rankd {

struct SiteLimits {
  struct Named {
    std::string name;
    Limits limits;
  };

  // The limits of each user, except for the keys that `users` overrides.
  Limits each_user;
  // By uid, and by gid. A group's limits apply to all of its members together.
  std::map<uint32_t, Named> users;
  std::map<uint32_t, Named> groups;
};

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
  // Checks the signatures of revocation lists, and gives the revoked certificates. Unset where the
  // controller has no certificate.
  std::function<Result<std::vector<std::string>>(std::string_view pem)> read_revocations;
  bool allocations_only = false;
  bool has_accounting_file = false;
  SiteLimits limits;
};

// Who makes a request. The host learns this from the kernel or from a certificate.
struct Caller {
  // For a resource manager: the user whom its request names, if any.
  v1::User user;
  bool resource_manager = false;
  // The node that vouches for the user, and whether it is a login node, which may vouch for any
  // user.
  std::string node;
  bool login = false;
  // For a caller of the API: the name on its certificate, and whether that allows only reading.
  std::string name;
  bool read_only = false;
};

}  // namespace rankd
