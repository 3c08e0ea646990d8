#include "lib/cli/options/placement_settings.h"

#include <algorithm>
#include <array>

#include "lib/base/core/text.h"
#include "lib/cli/options/option_rows.h"
#include "lib/cli/options/option_table.h"
#include "lib/model/formats/words.h"

namespace rankd {
namespace {

// The settings that other launchers' variables can make, and no option.
constexpr auto kVariableOnlySettings = std::to_array<std::pair<OptionKey, std::string_view>>({
    {OptionKey::kHydraHostFile, "I_MPI_HYDRA_HOST_FILE HYDRA_HOST_FILE"},
    {OptionKey::kPhysicalRankfile, "OMPI_MCA_rmaps_rank_file_physical"},
    {OptionKey::kDefaultSlots, "OMPI_MCA_orte_set_default_slots PRTE_MCA_prte_set_default_slots"},
    {OptionKey::kDefaultHosts, "OMPI_MCA_orte_default_dash_host PRTE_MCA_prte_default_dash_host"},
});

}  // namespace

std::span<const OptionSpec> size_options() {
  using enum OptionKey;
  static constexpr OptionSpec kRows[] = {
      {"-n -np -c",
       "N",
       "Start N ranks of this program (default: one for each slot)",
       kSize,
       {.per_program = true, .summary = "Start N ranks (default: one for each slot)"}},
      {"-ppn -N -perhost -npernode",
       "N",
       "Put N ranks on each host",
       kRanksPerHost,
       {.variables = "I_MPI_PERHOST OMPI_MCA_rmaps_base_n_pernode OMPI_MCA_rmaps_ppr_n_pernode",
        .summary = "Put N ranks on each host"}},
      {"--pernode",
       "",
       "The same as -ppn 1",
       {kRanksPerHost, "1"},
       {.variables = "OMPI_MCA_rmaps_base_pernode OMPI_MCA_rmaps_ppr_pernode"}},
      {"--npersocket",
       "N",
       "The same as --map-by ppr:N:package",
       {kPpr, "{}:package"},
       {.variables = "OMPI_MCA_rmaps_base_n_persocket OMPI_MCA_rmaps_ppr_n_persocket"}},
      {"-rr", "", "Deal ranks to the hosts one at a time", {kRanksPerTurn, "1"}},
      {"-grr", "N", "Deal ranks to the hosts N at a time", kRanksPerTurn},
      {"--host -H -hosts -hostlist -hosts-group",
       "HOST[:SLOTS],...",
       "Use these hosts; ranges such as n[01-16] work",
       kHosts,
       {.per_program = true, .summary = "Use these hosts, such as n1,n2 or n[01-16]"}},
      {"--hostfile -f",
       "FILE",
       "Use the hosts in FILE",
       kHostFile,
       {.summary = "Use the hosts in FILE"}},
      {"-machinefile -machine -machines -machinelist", "FILE",
       "The same, but in the intel dialect its counts are obeyed", kMachineFile},
      {"--default-hostfile",
       "FILE",
       "The host file to use when no other is given",
       kDefaultHostFile,
       {.variables = "OMPI_MCA_orte_default_hostfile PRTE_MCA_prte_default_hostfile "
                     "OMPI_MCA_prte_default_hostfile"}},
      {"--nolocal -skip-launch-node",
       "",
       "Start no rank on this host",
       {kNoLocal, "yes"},
       {.variables = "OMPI_MCA_rmaps_base_no_schedule_local"}},
      {"--oversubscribe",
       "",
       "Allow more ranks than slots; they run unbound",
       {kOversubscribe, "yes"},
       {.variables = "OMPI_MCA_rmaps_base_oversubscribe",
        .summary = "Allow more ranks than slots"}},
      {"--nooversubscribe",
       "",
       "Do not, whatever the variables say",
       {kOversubscribe, "no"},
       {.variables = "OMPI_MCA_rmaps_base_no_oversubscribe"}},
  };
  return kRows;
}

std::span<const OptionSpec> placement_options() {
  using enum OptionKey;
  static constexpr OptionSpec kRows[] = {
      {"--map-by --mapby",
       "POLICY[:MODIFIER]...",
       "slot, node, seq, an object (hwthread, core, l1cache, l2cache, l3cache, numa, die, "
       "package), ppr:N:OBJECT, rankfile:FILE=PATH or PE-LIST=CORES; modifiers include PE=N, SPAN, "
       "HWTCPUS and OVERSUBSCRIBE",
       kMapBy,
       {.variables = "OMPI_MCA_rmaps_base_mapping_policy PRTE_MCA_rmaps_default_mapping_policy "
                     "OMPI_MCA_rmaps_default_mapping_policy OMPI_MCA_rmaps_base_schedule_policy"}},
      {"--rank-by --rankby",
       "ORDER",
       "Number the ranks by slot, node, fill, span or an object",
       kRankBy,
       {.variables = "OMPI_MCA_rmaps_base_ranking_policy PRTE_MCA_rmaps_default_ranking_policy "
                     "OMPI_MCA_rmaps_default_ranking_policy"}},
      {"--bind-to --bindto -binding",
       "OBJECT",
       "Bind each rank to an object, to none, to OBJECT:COUNT or to user:CPUS; or as Intel MPI's "
       "\"pin=no\" or \"domain=socket;order=scatter\" says",
       kBindTo,
       {.variables = "OMPI_MCA_hwloc_base_binding_policy PRTE_MCA_hwloc_default_binding_policy "
                     "OMPI_MCA_hwloc_default_binding_policy HYDRA_BINDING",
        .summary = "Bind each rank to a core, numa, package or none"}},
      {"--cpu-bind", "KEYWORD",
       "Bind as PALS does: none, depth, numa, socket, core, thread, list:CPUS:... or mask:MASK,...",
       kCpuBind},
      {"--depth", "N", "The CPUs of each rank for --cpu-bind; also -d in the pals profile", kDepth},
      {"--cpus-per-rank --cpus-per-proc",
       "N",
       "Give each rank N cores (default: OMP_NUM_THREADS, or 1)",
       kCpusPerRank,
       {.variables = "OMPI_MCA_rmaps_base_cpus_per_proc OMPI_MCA_rmaps_base_cpus_per_rank",
        .summary = "Give each rank N cores"}},
      {"--cpu-set --cpu-list --slot-list",
       "CORES",
       "Use only these logical cores, such as 0-3,8",
       kCpuSet,
       {.variables = "OMPI_MCA_hwloc_base_cpu_list OMPI_MCA_hwloc_base_cpu_set "
                     "OMPI_MCA_hwloc_base_slot_list PRTE_MCA_hwloc_default_cpu_list"}},
      {"--use-hwthread-cpus",
       "",
       "Count hardware threads as cores",
       {kHardwareThreads, "yes"},
       {.variables =
            "OMPI_MCA_hwloc_base_use_hwthreads_as_cpus PRTE_MCA_hwloc_use_hwthreads_as_cpus"}},
      {"--rankfile -rf",
       "FILE",
       "Place each rank as FILE's \"rank N=HOST slot=CORES\" lines say",
       kRankfile,
       {.variables = "OMPI_MCA_rmaps_rank_file_path OMPI_MCA_orte_rankfile"}},
      {"--mem-bind -membind",
       "POLICY",
       "Bind memory: local, preferred, interleave or none",
       kMemBind,
       {.variables =
            "OMPI_MCA_hwloc_base_mem_alloc_policy PRTE_MCA_hwloc_default_mem_alloc_policy"}},
      {"--gpus-per-rank -gpus-per-proc -g",
       "N",
       "Give each rank N GPUs of its own, and the cores nearest to them",
       kGpusPerRank,
       {.summary = "Give each rank N GPUs, and the cores nearest to them"}},
      {"--ranks-per-gpu", "N",
       "Give each GPU to N consecutive ranks, or to N tasks of a sweep, which divide the cores "
       "nearest to it",
       kRanksPerGpu},
      {"--nic", "nearest|none",
       "Make UCX, NCCL and libfabric use the network cards nearest to each rank's GPUs or cores",
       kNic},
      {"--gpu-bind", "none", "PALS's way to leave every GPU visible, which is the default",
       kGpuBind},
      {"--core-kind", "KIND", "Use only performance or only efficiency cores", kCoreKind},
      {"--if-busy", "wait|fail|share",
       "What to do when other jobs hold the cores that this one needs", kIfBusy},
      {"--ppr",
       "N:OBJECT",
       "Old: --map-by ppr:N:OBJECT",
       kPpr,
       {.variables = "OMPI_MCA_rmaps_base_pattern OMPI_MCA_rmaps_ppr_pattern"}},
      {"--bynode --loadbalance",
       "",
       "Old: --map-by node",
       {kMapBy, "node"},
       {.variables = "OMPI_MCA_rmaps_base_bynode"}},
      {"--byslot",
       "",
       "Old: --map-by slot",
       {kMapBy, "slot"},
       {.variables = "OMPI_MCA_rmaps_base_byslot"}},
      {"--bycore",
       "",
       "Old: --map-by core",
       {kMapBy, "core"},
       {.variables = "OMPI_MCA_rmaps_base_bycore"}},
      {"--bysocket", "", "Old: --map-by package", {kMapBy, "package"}},
      {"--bind-to-core",
       "",
       "Old: --bind-to core",
       {kBindTo, "core"},
       {.variables = "OMPI_MCA_hwloc_base_bind_to_core"}},
      {"--bind-to-socket",
       "",
       "Old: --bind-to package",
       {kBindTo, "package"},
       {.variables = "OMPI_MCA_hwloc_base_bind_to_socket"}},
      {"--bind-to-none", "", "Old: --bind-to none", {kBindTo, "none"}},
  };
  return kRows;
}

PlacementSettings::PlacementSettings(std::span<const GivenOption> options) {
  for (const GivenOption& option : options) {
    const OptionKey key = option.key();
    if (!is_placement_key(key)) continue;
    const std::string given = option.values.empty() ? "" : option.values.front();
    Setting setting{option.spelling,
                    fmt::format(fmt::runtime(option.spec->action.value_format), given)};
    if (key == OptionKey::kHosts && has(key)) setting.value.insert(0, find(key)->value + ",");
    settings_[key] = std::move(setting);
  }
}

Result<> PlacementSettings::add_variables(const LaunchVariables& variables) {
  for (const OptionSpec& option : option_table()) {
    const OptionKey key = option.action.key;
    std::optional<Setting> setting =
        is_placement_key(key) ? variables.find(option.traits.variables) : std::nullopt;
    if (!setting || has(key)) continue;
    if (option.value_count() > 0 ||
        RANKD_TRY(within(setting->source, parse_switch(setting->value)))) {
      setting->value = fmt::format(fmt::runtime(option.action.value_format), setting->value);
    } else if (option.action.value_format != "yes" || key != OptionKey::kOversubscribe) {
      // A switch that is off is as good as absent, unless it forbids oversubscription.
      continue;
    }
    settings_[key] = *std::move(setting);
  }
  for (const auto& [key, names] : kVariableOnlySettings) {
    if (std::optional<Setting> setting = variables.find(names))
      settings_[key] = *std::move(setting);
  }
  if (const Setting* physical = find(OptionKey::kPhysicalRankfile);
      physical != nullptr && !RANKD_TRY(within(physical->source, parse_switch(physical->value)))) {
    settings_.erase(OptionKey::kPhysicalRankfile);
  }
  // Intel MPI's "allcores" is the default here, and its "all" counts threads.
  if (const Setting* per_host = find(OptionKey::kRanksPerHost);
      per_host != nullptr && per_host->from_variable) {
    const std::string value = to_lower(per_host->value);
    if (value == "all") settings_.try_emplace(OptionKey::kHardwareThreads, *per_host);
    if (value == "all" || value == "allcores" || has(OptionKey::kPpr) ||
        has(OptionKey::kRanksPerTurn))
      settings_.erase(OptionKey::kRanksPerHost);
  }
  return {};
}

void PlacementSettings::inherit(const PlacementSettings& job) {
  // A program's own way to get GPUs replaces the job's.
  const auto counts_gpus = [](OptionKey key) {
    return key == OptionKey::kGpusPerRank || key == OptionKey::kRanksPerGpu;
  };
  const bool has_own_gpus = has(OptionKey::kGpusPerRank) || has(OptionKey::kRanksPerGpu);
  for (const auto& [key, setting] : job.settings_) {
    if (!has_own_gpus || !counts_gpus(key)) settings_.try_emplace(key, setting);
  }
}

const Setting* PlacementSettings::find(OptionKey key) const {
  const auto found = settings_.find(key);
  return found == settings_.end() ? nullptr : &found->second;
}

bool PlacementSettings::shapes_layout() const {
  using enum OptionKey;
  constexpr std::array kLayoutKeys{kRanksPerHost,    kRanksPerTurn, kPpr,         kMapBy,
                                   kRankBy,          kBindTo,       kCpusPerRank, kCpuSet,
                                   kHardwareThreads, kMemBind,      kGpusPerRank, kRanksPerGpu,
                                   kCoreKind,        kCpuBind,      kDepth};
  return std::ranges::any_of(kLayoutKeys, [&](OptionKey key) { return has(key); });
}

Result<uint32_t> count_of(const PlacementSettings& settings, OptionKey key, uint32_t most) {
  const Setting* setting = settings.find(key);
  if (setting == nullptr) return 0;
  return within(setting->source, parse_count(setting->value, 1, most));
}

}  // namespace rankd
