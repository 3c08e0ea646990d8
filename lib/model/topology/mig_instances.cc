#include "lib/model/topology/mig_instances.h"

#include <algorithm>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

// The listing has a line "GPU 0: NAME (UUID: GPU-...)" for each card, and under it a line
// "MIG 1g.5gb Device 0: (UUID: MIG-...)" for each of the card's instances.
std::string listed_card_of(std::string_view instance, std::string_view listing) {
  constexpr std::string_view kLabel = "(UUID: ";
  const size_t line = listing.find(fmt::format("{}{})", kLabel, instance));
  if (line == std::string_view::npos) return {};
  const size_t card = listing.rfind(fmt::format("{}GPU-", kLabel), line);
  if (card == std::string_view::npos) return {};
  listing.remove_prefix(card + kLabel.size());
  return std::string(listing.substr(0, listing.find(')')));
}

const GpuDevice* find_card_of(std::string_view instance, const std::vector<GpuDevice>& cards,
                              const std::function<std::string()>& ask_nvidia_smi) {
  if (cards.size() == 1) return &cards.front();
  const std::string uuid =
      to_lower(instance.starts_with("MIG-GPU-") ? split(instance.substr(4), '/').front()
                                                : listed_card_of(instance, ask_nvidia_smi()));
  const auto card = std::ranges::find_if(
      cards, [&](const GpuDevice& each) { return !uuid.empty() && to_lower(each.uuid) == uuid; });
  return card == cards.end() ? nullptr : &*card;
}

}  // namespace

std::vector<GpuDevice> with_mig_instances(std::vector<GpuDevice> cards, std::string_view list,
                                          const std::function<std::string()>& ask_nvidia_smi) {
  if (cards.empty() || cards.front().vendor != GpuVendor::kNvidia) return cards;
  std::vector<std::string_view> instances;
  bool names_cards = false;
  for (const std::string_view piece : split(list, ',')) {
    const std::string_view entry = trim(piece);
    if (!is_mig_name(entry)) {
      names_cards = names_cards || !entry.empty();
    } else if (std::ranges::count(instances, entry) == 0) {
      instances.push_back(entry);
    }
  }
  if (instances.empty()) return cards;
  std::vector<GpuDevice> gpus = names_cards ? cards : std::vector<GpuDevice>();
  for (const std::string_view name : instances) {
    GpuDevice instance{.number = Gpu(gpus.empty() ? 0 : gpus.back().number.value + 1),
                       .uuid = std::string(name),
                       .identity = to_lower(name)};
    if (const GpuDevice* card = find_card_of(name, cards, ask_nvidia_smi)) {
      instance.near_cpus = card->near_cpus;
      instance.bridges = card->bridges;
    }
    gpus.push_back(std::move(instance));
  }
  return gpus;
}

}  // namespace rankd
