#include "lib/wireup/spawn_hosts.h"

#include <vector>

#include "lib/base/text.h"

namespace rankd {

void place_spawned_ranks(uint32_t size, std::string_view hosts, v1::App& app) {
  app.mutable_placement()->set_size(size);
  if (hosts.empty()) return;
  const std::vector<std::string_view> entries = split(hosts, ',');
  const uint32_t share = (size + entries.size() - 1) / entries.size();
  for (const std::string_view entry : entries) {
    const std::vector<std::string_view> parts = split(entry, ':');
    v1::Host& host = *app.mutable_placement()->add_hosts();
    host.set_name(to_valid_utf8(trim(parts.front())));
    host.set_slots(parts.size() > 1 ? parse_number<uint32_t>(parts[1]).value_or(share) : share);
  }
}

}  // namespace rankd
