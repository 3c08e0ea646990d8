#include "daemon/controller/site_limits.h"

#include "lib/base/core/text.h"
#include "lib/base/os/users.h"

namespace rankd {

Result<SiteLimits> resolve_limits(const LimitsConfig& config) {
  SiteLimits site{.each_user = config.each_user};
  for (const auto& [name, limits] : config.users) {
    std::optional<uint32_t> uid = parse_number<uint32_t>(name);
    if (!uid) uid = RANKD_TRY(within("limits.user", find_user(name))).uid;
    if (!site.users.try_emplace(*uid, name, limits).second)
      return fail("limits.user has both {} and {}, who are the same", site.users[*uid].name, name);
  }
  for (const auto& [name, limits] : config.groups) {
    std::optional<uint32_t> gid = parse_number<uint32_t>(name);
    if (!gid) gid = RANKD_TRY(within("limits.group", find_group(name)));
    if (!site.groups.try_emplace(*gid, name, limits).second)
      return fail("limits.group has both {} and {}, which are the same", site.groups[*gid].name,
                  name);
  }
  return site;
}

}  // namespace rankd
