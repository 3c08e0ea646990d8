// Which GPUs a job may see, which of them a rank gets, and the variables that say so.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "lib/base/os/environment.h"
#include "lib/model/topology/topology.h"

namespace rankd {

// What a rank gets as one GPU: a whole card, or one tile of an Intel card. Jobs hold whole cards.
struct GpuUnit {
  auto operator<=>(const GpuUnit&) const = default;

  Gpu card;
  std::optional<uint32_t> tile;
};
using GpuUnits = std::set<GpuUnit>;

// The machine's devices by the numbers that the vendor's runtime gives them under these variables.
// Intel's variables say whether tiles count as devices, and where an integrated GPU comes.
std::map<uint32_t, GpuUnit> number_devices(const Topology& topology, const Environment& variables);

bool share_hardware(const GpuUnit& one, const GpuUnit& other);
GpuSet cards_of(const GpuUnits& units);
GpuUnits units_on(const GpuUnits& units, const GpuSet& cards);
// The members of `units` that have no hardware in common with any member of `taken`.
GpuUnits units_apart_from(const GpuUnits& units, const GpuUnits& taken);

// The GPUs that a scheduler or ssh granted to the daemon of one host. No rank may use any other.
struct GpuGrant {
  auto operator<=>(const GpuGrant&) const = default;

  // NAME=VALUE entries, such as "CUDA_VISIBLE_DEVICES=3". With none, every GPU is granted.
  std::vector<std::string> variables;
  // The same variables on the host from which the job was submitted. If the job has merely
  // inherited a device list from that host, the list does not apply to this one.
  std::vector<std::string> origin_variables;
};

// The GPUs of one machine that the host's grant and the job's variables leave visible.
class VisibleGpus {
 public:
  static Result<VisibleGpus> find(const Topology& topology, const GpuGrant& grant,
                                  const Environment& job);

  const GpuUnits& units() const { return units_; }
  // The members of `some` that are visible, in the order in which the runtime would show them to a
  // program. CUDA and ROCm keep the order of their lists.
  std::vector<GpuUnit> in_order(const GpuUnits& some) const;
  // The NAME=VALUE entries that make only `chosen` visible to a rank.
  std::vector<std::string> variables(const GpuUnits& chosen) const;

 private:
  static Result<VisibleGpus> read(const Topology& topology, const Environment& inherited);

  GpuVendor vendor_ = GpuVendor::kNvidia;
  GpuUnits units_;
  // Has every member of `units_` once, and may have others.
  std::vector<GpuUnit> order_;
  // How the inherited variable named each GPU, which may be by UUID.
  std::map<GpuUnit, std::string> spellings_;
  // NAME=VALUE entries that make the vendor's runtime number the devices as this class did.
  std::vector<std::string> counting_variables_;
  // Inherited variables, such as HIP_VISIBLE_DEVICES, that index into the vendor's own list, and so
  // must be renumbered when that list changes.
  std::vector<std::string> inner_variables_;
};

// The CPUs of the objects of `level` that have any of `cpus`.
CpuSet objects_around(const Topology& topology, Topology::Level level, const CpuSet& cpus);

// The `count` GPUs of `free` that are nearest to `cpus`, or fewer if there are no more. Of two
// that are equally near, the earlier is taken.
GpuUnits nearest_gpus(const Topology& topology, std::span<const GpuUnit> free, const CpuSet& cpus,
                      uint32_t count);

// The CPUs that are near any of `gpus`, widened to whole objects of `level`.
CpuSet cpus_near(const Topology& topology, const GpuUnits& gpus, Topology::Level level);

}  // namespace rankd
