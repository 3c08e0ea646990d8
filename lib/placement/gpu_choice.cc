#include "lib/placement/gpu_choice.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "lib/base/text.h"

namespace rankd {
namespace {

struct Entry {
  Gpu gpu;
  std::string spelling;
};

std::string_view variable_of(GpuVendor vendor) {
  if (vendor == GpuVendor::kNvidia) return "CUDA_VISIBLE_DEVICES";
  return vendor == GpuVendor::kAmd ? "ROCR_VISIBLE_DEVICES" : "ZE_AFFINITY_MASK";
}

// Like the vendors' runtimes, it stops at the first entry that is no device, such as "-1".
Result<std::vector<Entry>> read_entries(const Topology& topology, std::string_view name,
                                        std::string_view value) {
  std::vector<Entry> entries;
  const std::vector<GpuDevice>& devices = topology.gpu_devices();
  for (const std::string_view piece : split(value, ',')) {
    const std::string_view text = trim(piece);
    if (text.starts_with("MIG-")) {
      return fail(
          "{} names a MIG instance, but --gpus-per-rank gives out whole GPUs; drop one of them",
          name);
    }
    if (text.starts_with("GPU-")) {
      const auto device = std::ranges::find_if(devices, [&](const GpuDevice& gpu) {
        return to_lower(gpu.uuid).starts_with(to_lower(text));
      });
      if (device == devices.end()) {
        return fail("{} names {:.80}, which is not known to be here; name GPUs by number", name,
                    to_valid_utf8(text));
      }
      entries.push_back({device->number, std::string(text)});
      continue;
    }
    // Level Zero's "1.0" is a tile of card 1.
    const auto number = parse_number<uint32_t>(text.substr(0, text.find('.')));
    if (!number || text.find_first_not_of("0123456789.") != std::string_view::npos) break;
    if (topology.gpus().contains(Gpu(*number)))
      entries.push_back({Gpu(*number), std::string(text)});
  }
  return entries;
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

CpuSet objects_around(const Topology& topology, Topology::Level level, const CpuSet& cpus) {
  CpuSet around;
  for (const CpuSet& object : topology.objects(level)) {
    if (object.intersects(cpus)) around |= object;
  }
  return around;
}

}  // namespace

Result<VisibleGpus> VisibleGpus::find(const Topology& topology, const Environment& inherited) {
  VisibleGpus visible;
  if (topology.gpu_devices().empty()) return visible;
  visible.vendor_ = topology.gpu_devices().front().vendor;
  const std::string_view name = variable_of(visible.vendor_);
  std::optional<std::string_view> value = inherited.get(name);
  // Level Zero reads an empty mask as no mask.
  if (visible.vendor_ == GpuVendor::kIntel && value == "") value.reset();
  visible.inherited_ = value.has_value();

  std::vector<Entry> entries;
  if (value) {
    entries = RANKD_TRY(read_entries(topology, name, *value));
  } else {
    for (const Gpu gpu : topology.gpus()) entries.push_back({gpu, std::to_string(gpu.value)});
  }
  if (visible.vendor_ == GpuVendor::kAmd) {
    for (const char* inner :
         {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"}) {
      const auto positions = inherited.get(inner);
      if (!positions) continue;
      // HIP heeds only the first of these. Slurm gives them all the value of ROCr's.
      if (visible.inner_variables_.empty() && positions != value)
        entries = choose_by_position(entries, *positions);
      visible.inner_variables_.emplace_back(inner);
    }
  }
  for (const Entry& entry : entries) {
    std::string& spelling = visible.spellings_[entry.gpu];
    if (spelling != entry.spelling) spelling += (spelling.empty() ? "" : ",") + entry.spelling;
    visible.gpus_.insert(entry.gpu);
  }
  return visible;
}

std::vector<std::string> VisibleGpus::variables(const GpuSet& chosen) const {
  std::string devices;
  std::string positions;
  size_t count = 0;
  for (const Gpu gpu : chosen) {
    const char* comma = count == 0 ? "" : ",";
    devices += comma + spellings_.at(gpu);
    positions += comma + std::to_string(count++);
  }
  std::vector<std::string> variables = {fmt::format("{}={}", variable_of(vendor_), devices)};
  // These make the runtimes count as the topology does: whole cards, in bus order.
  if (vendor_ == GpuVendor::kNvidia) variables.emplace_back("CUDA_DEVICE_ORDER=PCI_BUS_ID");
  if (vendor_ == GpuVendor::kIntel && !inherited_) {
    variables.emplace_back("ZE_ENABLE_PCI_ID_DEVICE_ORDER=1");
    variables.emplace_back("ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE");
  }
  for (const std::string& name : inner_variables_)
    variables.push_back(fmt::format("{}={}", name, positions));
  return variables;
}

GpuSet nearest_gpus(const Topology& topology, const GpuSet& free, const CpuSet& cpus,
                    uint32_t count) {
  if (count == 0) return {};
  const CpuSet memories = objects_around(topology, Topology::Level::kNuma, cpus);
  const CpuSet packages = objects_around(topology, Topology::Level::kPackage, cpus);
  std::vector<std::tuple<size_t, bool, bool, Gpu>> by_distance;
  for (const GpuDevice& gpu : topology.gpu_devices()) {
    if (!free.contains(gpu.number)) continue;
    by_distance.emplace_back((cpus - gpu.near_cpus).size(), !memories.intersects(gpu.near_cpus),
                             !packages.intersects(gpu.near_cpus), gpu.number);
  }
  std::ranges::sort(by_distance);
  by_distance.resize(std::min<size_t>(count, by_distance.size()));
  GpuSet nearest;
  for (const auto& distance : by_distance) nearest.insert(std::get<Gpu>(distance));
  return nearest;
}

CpuSet cpus_near(const Topology& topology, const GpuSet& gpus, Topology::Level level) {
  CpuSet cpus;
  for (const GpuDevice& gpu : topology.gpu_devices()) {
    if (gpus.contains(gpu.number)) cpus |= gpu.near_cpus;
  }
  return objects_around(topology, level, cpus);
}

}  // namespace rankd
