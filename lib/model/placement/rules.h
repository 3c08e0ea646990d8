// A program's Layout, checked, with every default filled in.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "lib/base/os/environment.h"
#include "lib/model/placement/thread_variables.h"
#include "lib/model/topology/topology.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

using Level = Topology::Level;

// How far the planner relaxes the rules when a job does not fit. The steps are tried in order, and
// each relaxes only what the request left to the defaults.
enum class Fallback {
  kNone,
  kThreads,         // A rank's CPUs are hardware threads, not cores.
  kUnbound,         // The ranks fit in the slots, but not in the cores.
  kOversubscribed,  // The ranks do not fit in the slots.
};

// The placement rules of one program. They point into the spec, which must outlive them.
struct Rules {
  enum class Scheme { kObjects, kDomains, kRuns, kLists };

  static Result<Rules> make(const v1::JobSpec& spec, size_t app, Fallback fallback);

  const v1::Mapping& mapping() const { return layout->mapping(); }
  // Binding.threads for a rank that is bound to `cpus`, together with `sharers` - 1 other ranks.
  uint32_t threads_on(const Topology& topology, const CpuSet& cpus, size_t sharers) const;

  const v1::Layout* layout = nullptr;
  Scheme scheme = Scheme::kObjects;
  bool bound = true;
  // The ranks are unbound only because the job does not fit otherwise.
  bool gave_way = false;
  // Set for a sweep's task whose ranks are unbound. The ranks then float over only the cores that
  // the task holds, which leaves the rest of the node to the sweep's other tasks.
  bool pools_units = false;

  // With kObjects, each rank takes `width` units (cores or hardware threads) from an object of
  // `map_level`. The rank is bound to those units, or to the object of `bind_level` around them. An
  // unbound rank is bound to the whole machine.
  Level unit = Level::kCore;
  uint32_t width = 1;
  Level map_level = Level::kMachine;
  std::optional<Level> bind_level;
  bool overload = false;
  // The request does not give the cores for each rank, so the scheduler's CPUs for each slot
  // decide.
  bool width_is_open = false;
  // The request does not say which units a rank gets, so they may be chosen to lie close together.
  bool units_are_open = false;
  // If the program has no size, it starts as many ranks as can be bound, instead of one for each
  // slot.
  bool sized_by_room = false;
  // In a job of at least this many ranks, ranks with `units_are_open` divide the host's cores
  // evenly. 0 means never.
  uint32_t shares_hosts_from = 0;
  // A scheduler or a parent rank has chosen the job's GPUs, so the job's cores are divided among
  // those GPUs alone.
  bool has_grant = false;

  ThreadRequest thread_request;
  // A rank on at least this many cores has OMP_NUM_THREADS set to match. 0 means never.
  uint32_t sets_threads_from = 0;

  std::vector<uint32_t> core_list;
  CpuSet excluded_cpus;
  std::vector<CpuSet> cpu_lists;
  // Only the variables that placement reads.
  Environment environment;
};

// How many GPUs each rank gets, whether or not it shares them.
inline uint32_t gpus_of_each_rank(const v1::Layout& layout) {
  return layout.ranks_per_gpu() != 0 ? 1 : layout.gpus_per_rank();
}

// Converts the API's level. It gives nothing for LEVEL_UNSPECIFIED.
std::optional<Level> to_level(v1::Level level);
// The level's name for messages. It is in the singular, as in "L3 cache".
std::string_view level_name(Level level);

// Parses an id list, and checks that no number exceeds kMaxHardwareNumber. `what` names the list in
// errors.
Result<std::vector<IdRange>> parse_hardware_ranges(std::string_view text, std::string_view what);

template <typename Set>
Result<Set> parse_hardware_set(std::string_view text, std::string_view what) {
  RANKD_TRY(parse_hardware_ranges(text, what));
  return Set::parse(text);
}

// Whether the rules depend on this NAME=VALUE entry of a job's variables.
bool affects_placement(std::string_view entry);

}  // namespace rankd
