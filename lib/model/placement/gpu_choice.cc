#include "lib/model/placement/gpu_choice.h"

#include <algorithm>
#include <array>
#include <optional>
#include <tuple>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

// HIP reads only the first of these variables that is set, as indexes into ROCR_VISIBLE_DEVICES.
constexpr std::array kHipVariables = {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES",
                                      "GPU_DEVICE_ORDINAL"};

struct Entry {
  GpuUnit unit;
  std::string spelling;
};

const GpuDevice& device_of(const Topology& topology, const GpuUnit& unit) {
  return *std::ranges::find(topology.gpu_devices(), unit.card, &GpuDevice::number);
}

bool lies_within(const Topology& topology, const GpuUnit& unit, const GpuUnits& limit) {
  if (limit.contains(unit) || limit.contains({unit.card})) return true;
  // A whole card also lies within `limit` if all of its tiles do.
  const uint32_t tiles = device_of(topology, unit).tiles;
  return tiles > 1 && std::ranges::count(limit, unit.card, &GpuUnit::card) == tiles;
}

// Level Zero's flat hierarchy numbers the tiles of all cards in one run, where its composite one
// writes "1.0" for the first tile of card 1. Today's drivers are flat unless they are told
// otherwise. With neither a mask nor a hierarchy, ranks get whole cards.
bool counts_tiles(const Environment& inherited) {
  const std::string_view mask = inherited.get("ZE_AFFINITY_MASK").value_or("");
  const std::string_view hierarchy = inherited.get(kIntelHierarchyVariable).value_or("");
  if (mask.contains('.') || hierarchy == "COMPOSITE") return false;
  return !mask.empty() || hierarchy == "FLAT" || hierarchy == "COMBINED";
}

// Without a mask, no number of the user's depends on the order, and the cards come first.
bool puts_integrated_gpu_first(const Environment& inherited) {
  return !inherited.get("ZE_AFFINITY_MASK").value_or("").empty() &&
         parse_number<int>(inherited.get(kIntelOrderVariable).value_or("")).value_or(0) != 0;
}

Result<Entry> read_uuid(const Topology& topology, std::string_view name, std::string_view text) {
  for (const GpuDevice& gpu : topology.gpu_devices()) {
    if (to_lower(gpu.uuid).starts_with(to_lower(text)))
      return Entry{{gpu.number}, std::string(text)};
  }
  return fail("{} names {:.80}, which is not known to be here; name GPUs by number", name,
              to_valid_utf8(text));
}

Result<Entry> read_mig_name(const Topology& topology, std::string_view name,
                            std::string_view text) {
  const auto gpu = std::ranges::find(topology.gpu_devices(), text, &GpuDevice::uuid);
  if (gpu != topology.gpu_devices().end()) return Entry{{gpu->number}, gpu->uuid};
  if (!is_mig_name(text))
    return fail("{} has \"{:.80}\", which is not the name of a MIG instance", name,
                to_valid_utf8(text));
  return fail(
      "{} names the MIG instance {}, which the host does not offer; the variable must have it when "
      "rankrun or a personal cluster starts, and a system cluster offers only whole GPUs",
      name, text);
}

// Parses a device list. Like the vendors' runtimes, it stops at the first entry that is not a
// device, such as "-1".
Result<std::vector<Entry>> read_entries(const Topology& topology, const std::vector<Entry>& devices,
                                        std::string_view name, std::string_view value) {
  std::vector<Entry> entries;
  for (const std::string_view piece : split(value, ',')) {
    const std::string_view text = trim(piece);
    if (text.starts_with("MIG-")) {
      entries.push_back(RANKD_TRY(read_mig_name(topology, name, text)));
      continue;
    }
    if (text.starts_with("GPU-")) {
      entries.push_back(RANKD_TRY(read_uuid(topology, name, text)));
      continue;
    }
    const std::vector<std::string_view> parts = split(text, '.');
    const auto number = parse_number<uint32_t>(parts.front());
    if (!number || text.find_first_not_of("0123456789.") != std::string_view::npos) break;
    const auto device = std::ranges::find(devices, std::to_string(*number), &Entry::spelling);
    if (device == devices.end()) continue;
    GpuUnit unit = device->unit;
    if (parts.size() > 1 && name == "ZE_AFFINITY_MASK") {
      unit.tile = parse_number<uint32_t>(parts[1]);
      // A card also has `tiles` == 1 when its driver does not report tiles, so accept any tile
      // then.
      const uint32_t tiles = device_of(topology, unit).tiles;
      if (!unit.tile || (tiles > 1 && *unit.tile >= tiles)) continue;
    }
    entries.push_back({unit, std::string(text)});
  }
  return entries;
}

// The variables that make Level Zero number the devices as this file does.
std::vector<std::string> intel_counting(const Topology& topology, const Environment& inherited) {
  const std::string_view mask = inherited.get("ZE_AFFINITY_MASK").value_or("");
  std::vector<std::string> variables;
  const auto& gpus = topology.gpu_devices();
  if (gpus.size() > 1 && std::ranges::any_of(gpus, &GpuDevice::is_integrated)) {
    variables.push_back(
        fmt::format("{}={:d}", kIntelOrderVariable, puts_integrated_gpu_first(inherited)));
  } else if (mask.empty()) {
    // Older drivers sort the cards only when they are told to.
    variables.push_back(fmt::format("{}=1", kIntelOrderVariable));
  }
  const bool has_tiles =
      std::ranges::any_of(gpus, [](const GpuDevice& gpu) { return gpu.tiles > 1; });
  if (!counts_tiles(inherited)) {
    variables.push_back(fmt::format("{}=COMPOSITE", kIntelHierarchyVariable));
  } else if (has_tiles) {
    const bool is_combined = inherited.get(kIntelHierarchyVariable) == "COMBINED";
    variables.push_back(
        fmt::format("{}={}", kIntelHierarchyVariable, is_combined ? "COMBINED" : "FLAT"));
  }
  return variables;
}

std::vector<Entry> choose_by_position(const std::vector<Entry>& entries,
                                      std::string_view positions) {
  std::vector<Entry> chosen;
  for (const std::string_view text : split(positions, ',')) {
    const auto position = parse_number<size_t>(trim(text));
    if (!position || *position >= entries.size()) break;
    chosen.push_back(entries[*position]);
  }
  return chosen;
}

}  // namespace

std::map<uint32_t, GpuUnit> number_devices(const Topology& topology, const Environment& variables) {
  std::vector<const GpuDevice*> cards;
  for (const GpuDevice& gpu : topology.gpu_devices()) cards.push_back(&gpu);
  if (puts_integrated_gpu_first(variables))
    std::ranges::stable_partition(cards, &GpuDevice::is_integrated);
  const bool by_tiles = counts_tiles(variables);
  std::map<uint32_t, GpuUnit> devices;
  uint32_t extra_tiles = 0;
  for (size_t at = 0; at < cards.size(); ++at) {
    const uint32_t first = topology.gpu_devices()[at].number.value + extra_tiles;
    const uint32_t count = by_tiles ? cards[at]->tiles : 1;
    for (uint32_t tile = 0; tile < count; ++tile)
      devices[first + tile] = {cards[at]->number, count > 1 ? std::optional(tile) : std::nullopt};
    extra_tiles += count - 1;
  }
  return devices;
}

bool share_hardware(const GpuUnit& one, const GpuUnit& other) {
  return one.card == other.card && (!one.tile || !other.tile || one.tile == other.tile);
}

GpuSet cards_of(const GpuUnits& units) {
  GpuSet cards;
  for (const GpuUnit& unit : units) cards.insert(unit.card);
  return cards;
}

GpuUnits units_on(const GpuUnits& units, const GpuSet& cards) {
  GpuUnits kept = units;
  std::erase_if(kept, [&](const GpuUnit& unit) { return !cards.contains(unit.card); });
  return kept;
}

GpuUnits units_apart_from(const GpuUnits& units, const GpuUnits& taken) {
  GpuUnits kept = units;
  std::erase_if(kept, [&](const GpuUnit& unit) {
    return std::ranges::any_of(taken,
                               [&](const GpuUnit& other) { return share_hardware(unit, other); });
  });
  return kept;
}

Result<VisibleGpus> VisibleGpus::find(const Topology& topology, const GpuGrant& grant,
                                      const Environment& job) {
  Environment granted;
  granted.put_all(grant.variables);
  Environment inherited = job;
  Environment origin;
  origin.put_all(grant.origin_variables);
  inherited.erase_if(
      [&](std::string_view name) { return lists_gpus(name) && job.get(name) == origin.get(name); });
  // Read the host's mask under the daemon's way of numbering, and not under the job's.
  if (granted.get("ZE_AFFINITY_MASK") && !inherited.get("ZE_AFFINITY_MASK")) {
    inherited.erase_if(numbers_gpus);
  }
  Environment seen = granted;
  seen.put_all(inherited.entries());
  VisibleGpus visible = RANKD_TRY(read(topology, seen));

  const GpuUnits limit = RANKD_TRY(read(topology, granted)).units_;
  std::erase_if(visible.units_,
                [&](const GpuUnit& unit) { return !lies_within(topology, unit, limit); });
  for (const char* name : kHipVariables) {
    if (visible.vendor_ == GpuVendor::kAmd && (seen.get(name) || job.get(name))) {
      visible.inner_variables_.emplace_back(name);
    }
  }
  return visible;
}

Result<VisibleGpus> VisibleGpus::read(const Topology& topology, const Environment& inherited) {
  VisibleGpus visible;
  if (topology.gpu_devices().empty()) return visible;
  visible.vendor_ = topology.gpu_devices().front().vendor;
  const bool is_intel = visible.vendor_ == GpuVendor::kIntel;
  const std::string_view name = visibility_variable(visible.vendor_);
  const std::optional<std::string_view> value = inherited.get(name);

  std::vector<Entry> entries;
  for (const auto& [number, unit] : number_devices(topology, inherited)) {
    // CUDA has no number for a MIG instance.
    const std::string& uuid = device_of(topology, unit).uuid;
    entries.push_back({unit, is_mig_name(uuid) ? uuid : std::to_string(number)});
  }
  // Level Zero reads an empty mask as no mask.
  if (value && !(is_intel && value->empty())) {
    entries = RANKD_TRY(read_entries(topology, entries, name, *value));
  }
  if (is_intel) {
    visible.counting_variables_ = intel_counting(topology, inherited);
  } else if (visible.vendor_ == GpuVendor::kNvidia) {
    visible.counting_variables_ = {"CUDA_DEVICE_ORDER=PCI_BUS_ID"};
  } else {
    for (const char* inner : kHipVariables) {
      const auto positions = inherited.get(inner);
      if (!positions) continue;
      // Slurm sets all of HIP's variables to the value of ROCR_VISIBLE_DEVICES. Such a copy is not
      // a list of indexes.
      if (positions != value) entries = choose_by_position(entries, *positions);
      break;
    }
  }
  for (const Entry& entry : entries) {
    std::string& spelling = visible.spellings_[entry.unit];
    if (spelling.empty()) visible.order_.push_back(entry.unit);
    if (spelling != entry.spelling) spelling += (spelling.empty() ? "" : ",") + entry.spelling;
  }
  // Level Zero ignores the order of a mask.
  if (is_intel) std::ranges::sort(visible.order_);
  for (const auto& [unit, spelling] : visible.spellings_) {
    // A card that is listed whole includes its tiles.
    if (!unit.tile || !visible.spellings_.contains({unit.card})) visible.units_.insert(unit);
  }
  return visible;
}

std::vector<GpuUnit> VisibleGpus::in_order(const GpuUnits& some) const {
  std::vector<GpuUnit> ordered = order_;
  std::erase_if(ordered, [&](const GpuUnit& unit) { return !some.contains(unit); });
  return ordered;
}

std::vector<std::string> VisibleGpus::variables(const GpuUnits& chosen) const {
  std::string devices;
  std::string positions;
  size_t count = 0;
  for (const GpuUnit& unit : in_order(chosen)) {
    const char* comma = count == 0 ? "" : ",";
    devices += comma + spellings_.at(unit);
    positions += comma + std::to_string(count++);
  }
  std::vector<std::string> variables = {
      fmt::format("{}={}", visibility_variable(vendor_), devices)};
  variables.insert(variables.end(), counting_variables_.begin(), counting_variables_.end());
  for (const std::string& name : inner_variables_)
    variables.push_back(fmt::format("{}={}", name, positions));
  return variables;
}

CpuSet objects_around(const Topology& topology, Topology::Level level, const CpuSet& cpus) {
  CpuSet around;
  for (const CpuSet& object : topology.objects(level)) {
    if (object.intersects(cpus)) around |= object;
  }
  return around;
}

GpuUnits nearest_gpus(const Topology& topology, std::span<const GpuUnit> free, const CpuSet& cpus,
                      uint32_t count) {
  if (count == 0) return {};
  const CpuSet memories = objects_around(topology, Topology::Level::kNuma, cpus);
  const CpuSet packages = objects_around(topology, Topology::Level::kPackage, cpus);
  std::vector<std::tuple<size_t, bool, bool, size_t, GpuUnit>> by_distance;
  for (const GpuUnit& unit : free) {
    const CpuSet& near = device_of(topology, unit).near_cpus;
    by_distance.emplace_back((cpus - near).size(), !memories.intersects(near),
                             !packages.intersects(near), by_distance.size(), unit);
  }
  std::ranges::sort(by_distance);
  by_distance.resize(std::min<size_t>(count, by_distance.size()));
  GpuUnits nearest;
  for (const auto& distance : by_distance) nearest.insert(std::get<GpuUnit>(distance));
  return nearest;
}

CpuSet cpus_near(const Topology& topology, const GpuUnits& gpus, Topology::Level level) {
  CpuSet cpus;
  for (const GpuUnit& unit : gpus) cpus |= device_of(topology, unit).near_cpus;
  return objects_around(topology, level, cpus);
}

}  // namespace rankd
