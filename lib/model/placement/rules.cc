#include "lib/model/placement/rules.h"

#include <algorithm>
#include <array>

#include "lib/base/core/text.h"
#include "lib/base/sets/size_limits.h"
#include "lib/model/placement/host_selection.h"

namespace rankd {
namespace {

struct LevelFacts {
  v1::Level requested;
  Level level;
  std::string_view name;
};

constexpr std::array kLevels = {
    LevelFacts{v1::LEVEL_NODE, Level::kMachine, "node"},
    LevelFacts{v1::LEVEL_PACKAGE, Level::kPackage, "package"},
    LevelFacts{v1::LEVEL_DIE, Level::kDie, "die"},
    LevelFacts{v1::LEVEL_NUMA, Level::kNuma, "NUMA node"},
    LevelFacts{v1::LEVEL_L3_CACHE, Level::kL3, "L3 cache"},
    LevelFacts{v1::LEVEL_L2_CACHE, Level::kL2, "L2 cache"},
    LevelFacts{v1::LEVEL_L1_CACHE, Level::kL1, "L1 cache"},
    LevelFacts{v1::LEVEL_CORE, Level::kCore, "core"},
    LevelFacts{v1::LEVEL_HARDWARE_THREAD, Level::kThread, "hardware thread"},
};

bool is_core_or_thread(Level level) { return level == Level::kCore || level == Level::kThread; }

Result<> check_ranges(const v1::Layout& layout) {
  const v1::Mapping& mapping = layout.mapping();
  const std::array levels = {mapping.level(),          layout.numbering_level(),
                             layout.objects().level(), layout.domains().level(),
                             layout.runs().level(),    layout.runs().stride_level()};
  if (!std::ranges::all_of(levels, v1::Level_IsValid) ||
      !v1::Mapping::Order_IsValid(mapping.order()) || !v1::Numbering_IsValid(layout.numbering()) ||
      !v1::CoreKind_IsValid(layout.core_kind()) || !v1::MemoryPolicy_IsValid(layout.mem_policy()) ||
      !v1::DomainPinning::Order_IsValid(layout.domains().order()) ||
      !v1::DomainPinning::Shape_IsValid(layout.domains().shape())) {
    return fail("the layout has a setting that this version of rankd does not know");
  }
  const uint32_t largest =
      std::max({mapping.ranks_per_object(), mapping.ranks_per_node(), mapping.block(),
                layout.cpus_per_rank(), layout.gpus_per_rank(), layout.ranks_per_gpu(),
                layout.domains().size(), layout.runs().length(), layout.runs().stride()});
  if (largest > kMaxHardwareNumber) {
    return fail("{} is more ranks, CPUs or GPUs than a host can have; the limit is {}", largest,
                kMaxHardwareNumber);
  }
  return {};
}

Result<> check_combination(const v1::Layout& layout) {
  const bool by_objects =
      layout.has_objects() || layout.pinning_case() == v1::Layout::PINNING_NOT_SET;
  if (layout.cpus_per_rank() != 0) {
    const Level level = to_level(layout.objects().level()).value_or(Level::kCore);
    if (!by_objects || !is_core_or_thread(level)) {
      return fail(
          "PE={0} (--cpus-per-rank {0}) binds each rank to its own cores; drop it or the other "
          "binding",
          layout.cpus_per_rank());
    }
  }
  if (layout.gpus_per_rank() != 0 && layout.ranks_per_gpu() != 0) {
    return fail(
        "--gpus-per-rank gives each rank GPUs of its own, and --ranks-per-gpu makes ranks share "
        "one; "
        "drop one of them");
  }
  if (layout.core_list_ordered() && layout.core_list().empty())
    return fail("an ordered binding needs a list of cores; pass --cpu-set");
  if (layout.has_runs() && layout.runs().level() == v1::LEVEL_UNSPECIFIED)
    return fail("a run of objects needs a level");
  if (layout.has_lists() && layout.lists().cpus().empty()) return fail("the list of CPUs is empty");
  if (layout.mapping().ranks_per_object() != 0 &&
      layout.mapping().level() == v1::LEVEL_UNSPECIFIED) {
    return fail("ranks per object need a level");
  }
  return {};
}

Result<> read_lists(Rules& rules) {
  const v1::Layout& layout = *rules.layout;
  for (const IdRange range :
       RANKD_TRY(parse_hardware_ranges(layout.core_list(), "the list of cores"))) {
    for (uint32_t core = range.first; core <= range.last; ++core) rules.core_list.push_back(core);
    if (rules.core_list.size() > kMaxHardwareNumber) return fail("the list of cores is too long");
  }
  rules.excluded_cpus =
      RANKD_TRY(parse_hardware_set<CpuSet>(layout.excluded_cpus(), "the excluded CPUs"));
  for (const std::string& text : layout.lists().cpus()) {
    const auto& cpus =
        rules.cpu_lists.emplace_back(RANKD_TRY(parse_hardware_set<CpuSet>(text, "a rank's CPUs")));
    if (cpus.empty()) return fail("an entry of the list of CPUs is empty");
  }
  return {};
}

void read_environment(const google::protobuf::RepeatedPtrField<std::string>& entries,
                      Environment& environment) {
  for (const std::string_view entry : entries) {
    if (affects_placement(entry)) environment.put(entry);
  }
}

// Reads the job's variables and then the program's, and what they say of threads.
void read_variables(const v1::JobSpec& spec, size_t app, Rules& rules) {
  const v1::Placement& placement = spec.placement();
  read_environment(spec.environment(), rules.environment);
  const bool is_set = rules.environment.get(kOpenMpThreads).has_value();
  if (placement.threads_follow_binding()) {
    rules.environment.erase_if([](std::string_view name) { return name == kOpenMpThreads; });
    rules.sets_threads_from = is_set ? 1 : 2;
  } else if (!is_set && !placement.stands_in()) {
    rules.sets_threads_from = 2;
  }
  read_environment(spec.apps(static_cast<int>(app)).environment(), rules.environment);
  rules.thread_request = find_thread_request(rules.environment);
}

// The job size from which ranks divide a host's cores evenly, or 0 for never. A sweep's tasks never
// do, as they must run side by side. A preset's ranks always do, as they run data loaders
// beside their threads.
uint32_t least_size_that_shares(const v1::JobSpec& spec, const Rules& rules) {
  if (spec.has_task()) return 0;
  if (spec.environment_preset() != v1::ENVIRONMENT_PRESET_NONE) return 1;
  return rules.width_is_open ? spec.placement().shares_hosts_from() : 0;
}

void unbind(Rules& rules) {
  rules.scheme = Rules::Scheme::kObjects;
  rules.bound = false;
  rules.width = 1;
  rules.bind_level = Level::kMachine;
  rules.overload = true;
  rules.width_is_open = false;
}

void bind_to_objects(Rules& rules, Fallback fallback) {
  const v1::Layout& layout = *rules.layout;
  rules.overload = layout.objects().overload();
  rules.bind_level = to_level(layout.objects().level());
  if (rules.bind_level == Level::kThread || rules.map_level == Level::kThread)
    rules.unit = Level::kThread;
  const bool binding_is_given = rules.bind_level.has_value() || rules.overload;

  if (layout.cpus_per_rank() != 0 || layout.core_list_ordered()) {
    rules.width = std::max(layout.cpus_per_rank(), 1U);
    rules.sized_by_room = true;
    rules.bind_level.reset();
    if (is_core_or_thread(rules.map_level) && rules.mapping().ranks_per_object() == 0)
      rules.map_level = Level::kMachine;
    return;
  }
  if (binding_is_given) {
    if (!rules.bind_level && rules.map_level != Level::kMachine) rules.bind_level = rules.map_level;
    return;
  }
  // A core list or a count for each object is explicit, so such ranks are unbound only when the job
  // is oversubscribed.
  const bool is_exact = !rules.core_list.empty() || rules.mapping().ranks_per_object() != 0;
  if (fallback >= (is_exact ? Fallback::kOversubscribed : Fallback::kUnbound)) {
    unbind(rules);
    rules.gave_way = true;
  } else if (rules.map_level != Level::kMachine) {
    rules.bind_level = rules.map_level;
  } else if (!rules.core_list.empty()) {
    rules.bind_level = Level::kMachine;
  } else {
    rules.width = std::max(rules.thread_request.count, 1U);
    // A library's own thread variable is often 1 in a program that has other threads, so that value
    // does not fix the width.
    rules.width_is_open = rules.thread_request.variable != kOpenMpThreads && rules.width == 1;
    rules.units_are_open = true;
  }
}

// Whether the layout leaves binding altogether to the dialect.
bool is_plain(const v1::Layout& layout) {
  return layout.pinning_case() == v1::Layout::PINNING_NOT_SET && layout.cpus_per_rank() == 0 &&
         gpus_of_each_rank(layout) == 0 && layout.core_list().empty() &&
         to_level(layout.mapping().level()).value_or(Level::kMachine) == Level::kMachine;
}

}  // namespace

Result<Rules> Rules::make(const v1::JobSpec& spec, size_t app, Fallback fallback) {
  const v1::Layout& layout = layout_of(spec, app);
  RANKD_TRY(check_ranges(layout));
  RANKD_TRY(check_combination(layout));
  Rules rules{&layout};
  RANKD_TRY(read_lists(rules));
  read_variables(spec, app, rules);
  rules.has_grant = !spec.placement().grant().empty();
  rules.unit = layout.hardware_threads() ? Level::kThread : Level::kCore;
  rules.map_level = to_level(layout.mapping().level()).value_or(Level::kMachine);
  rules.sized_by_room = gpus_of_each_rank(layout) != 0 || !rules.core_list.empty();

  const v1::Dialect dialect = is_plain(layout) ? spec.placement().dialect() : v1::DIALECT_OPENMPI;
  if (layout.has_unpinned() || dialect == v1::DIALECT_MPICH) {
    unbind(rules);
    rules.pools_units = spec.has_task() && spec.placement().if_busy() != v1::IF_BUSY_SHARE;
    if (rules.pools_units && fallback < Fallback::kUnbound)
      rules.width = std::max(rules.thread_request.count, 1U);
  } else if (layout.has_domains() ||
             (dialect == v1::DIALECT_INTEL && fallback != Fallback::kOversubscribed)) {
    rules.scheme = Scheme::kDomains;
  } else if (layout.has_runs()) {
    rules.scheme = Scheme::kRuns;
  } else if (layout.has_lists()) {
    rules.scheme = Scheme::kLists;
  } else {
    bind_to_objects(rules, fallback);
    rules.shares_hosts_from = least_size_that_shares(spec, rules);
    // A scheduler counts hardware threads as CPUs, and so does a user who fills them with OpenMP.
    const bool is_default =
        !rules.bind_level && layout.cpus_per_rank() == 0 && layout.core_list().empty();
    if (fallback == Fallback::kThreads && is_default && (rules.width > 1 || rules.has_grant)) {
      rules.unit = Level::kThread;
    }
  }
  return rules;
}

uint32_t Rules::threads_on(const Topology& topology, const CpuSet& cpus, size_t sharers) const {
  const size_t units = unit == Level::kThread ? cpus.size() : topology.count_cores(cpus);
  if (sets_threads_from == 0 || units < sets_threads_from) return 0;
  return static_cast<uint32_t>(std::max<size_t>(units / sharers, 1));
}

std::optional<Level> to_level(v1::Level level) {
  const auto* found = std::ranges::find(kLevels, level, &LevelFacts::requested);
  return found == kLevels.end() ? std::nullopt : std::optional(found->level);
}

std::string_view level_name(Level level) {
  return std::ranges::find(kLevels, level, &LevelFacts::level)->name;
}

Result<std::vector<IdRange>> parse_hardware_ranges(std::string_view text, std::string_view what) {
  std::vector<IdRange> ranges = RANKD_TRY(within(what, parse_id_ranges(text)));
  for (const IdRange range : ranges) {
    if (range.last > kMaxHardwareNumber)
      return fail("{}: {} is above the limit of {}", what, range.last, kMaxHardwareNumber);
  }
  return ranges;
}

bool affects_placement(std::string_view entry) {
  const std::string_view name = entry.substr(0, entry.find('='));
  return is_thread_variable(name) || lists_gpus(name) || numbers_gpus(name);
}

}  // namespace rankd
