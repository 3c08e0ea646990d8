#include "lib/shepherd/pmix/pmix_remote_ranks.h"

#include <pmix.h>

#include <algorithm>
#include <span>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

constexpr uint32_t kDefaultMapLimit = 8'192;

std::string pack_items(void* items, int32_t count, pmix_data_type_t type) {
  pmix_data_buffer_t buffer{};
  PMIx_Data_pack(nullptr, &buffer, items, count, type);
  std::string bytes(buffer.base_ptr, buffer.bytes_used);
  free(buffer.base_ptr);
  return bytes;
}

// The server reads a type that is not public: a count of 1, a key and a value. Packing starts
// each call's output with a count, so the value's is cut off.
std::string pack_pair(pmix_info_t& pair) {
  char* key = pair.key;
  const size_t count_size = pack_items(&pair.value, 0, PMIX_VALUE).size();
  return pack_items(static_cast<void*>(&key), 1, PMIX_STRING) +
         pack_items(&pair.value, 1, PMIX_VALUE).substr(count_size);
}

}  // namespace

bool has_pmix_map(const JobMap& map) {
  uint32_t limit = kDefaultMapLimit;
  for (const std::string_view entry : map.launch.spec().environment()) {
    const size_t equals = entry.find('=');
    if (entry.substr(0, equals) == kMapLimitVariable)
      limit = parse_number<uint32_t>(entry.substr(equals + 1)).value_or(limit);
  }
  return map.size() <= limit;
}

std::string pack_place_of(const JobMap& map, Rank rank) {
  const uint32_t node = map.node_of[rank.value];
  const auto local =
      static_cast<uint16_t>(std::ranges::count(std::span(map.node_of).first(rank.value), node));
  PmixInfo place;
  place.add_text(PMIX_HOSTNAME, map.hosts[node]);
  place.add_u32(PMIX_NODEID, node);
  place.add_u32(PMIX_APPNUM, map.app(rank));
  place.add_u16(PMIX_LOCAL_RANK, local);
  place.add_u16(PMIX_NODE_RANK, local);
  std::string bytes;
  for (pmix_info_t& pair : std::span(place.data(), place.size())) bytes += pack_pair(pair);
  return bytes;
}

std::vector<pmix_proc_t> procs_on_host(const JobMap& map, std::string_view host) {
  const auto node = std::ranges::find(map.hosts, host) - map.hosts.begin();
  std::vector<pmix_proc_t> procs;
  for (uint32_t rank = 0; rank < map.size(); ++rank) {
    if (map.node_of[rank] == node) procs.push_back(make_proc(map.launch.name_space(), rank));
  }
  return procs;
}

}  // namespace rankd
