#include "lib/model/placement/numbering.h"

#include <algorithm>
#include <unordered_map>

namespace rankd {
namespace {

// The width of a field of the sort key. A host's position needs 20 bits (kMaxHosts), and an object
// or a turn 17.
constexpr int kFieldBits = 21;

uint64_t pack(uint64_t first, uint64_t second, uint64_t third) {
  return (first << kFieldBits | second) << kFieldBits | third;
}

struct HostTally {
  uint32_t order = 0;
  uint32_t ranks = 0;
  std::vector<uint32_t> ranks_on_object;
};

uint64_t sort_key(v1::Numbering numbering, const MappedRank& rank, HostTally& host) {
  if (host.ranks_on_object.size() <= rank.object) host.ranks_on_object.resize(rank.object + 1);
  const uint32_t turn_on_host = host.ranks++;
  const uint32_t turn_on_object = host.ranks_on_object[rank.object]++;
  switch (numbering) {
    case v1::NUMBERING_NODE:
      return pack(turn_on_host, host.order, 0);
    case v1::NUMBERING_FILL:
      return pack(host.order, rank.object, turn_on_object);
    case v1::NUMBERING_SPAN:
      return pack(turn_on_object, host.order, rank.object);
    case v1::NUMBERING_OBJECT:
      return pack(host.order, turn_on_object, rank.object);
    default:
      return pack(host.order, turn_on_host, 0);
  }
}

}  // namespace

void number_ranks(v1::Numbering numbering, std::vector<MappedRank>& ranks) {
  if (numbering == v1::NUMBERING_DEFAULT) return;
  using Keyed = std::pair<uint64_t, MappedRank>;
  std::vector<Keyed> keyed;
  keyed.reserve(ranks.size());
  std::unordered_map<HostIndex, HostTally> hosts;
  for (const MappedRank& rank : ranks) {
    const auto [host, fresh] = hosts.try_emplace(rank.host);
    if (fresh) host->second.order = static_cast<uint32_t>(hosts.size() - 1);
    keyed.emplace_back(sort_key(numbering, rank, host->second), rank);
  }
  if (std::ranges::is_sorted(keyed, {}, &Keyed::first)) return;
  std::ranges::sort(keyed, {}, &Keyed::first);
  std::ranges::transform(keyed, ranks.begin(), &Keyed::second);
}

}  // namespace rankd
