#include "client/rankrun/placement_settings.h"

#include <algorithm>
#include <array>

#include "client/rankrun/placement_options.h"
#include "lib/base/text.h"
#include "lib/formats/words.h"

namespace rankd {
namespace {

using enum OptionTopic;

constexpr auto kPlacementOptions = std::to_array<OptionSpec>({
    {"-n -np -c", 1, "N", "Start N ranks of this program (default: one for each slot)", kSize},
    {"-ppn -N -perhost -npernode", 1, "N", "Put N ranks on each host", kSize},
    {"--pernode", 0, "", "The same as -ppn 1", kSize},
    {"--npersocket", 1, "N", "The same as --map-by ppr:N:package", kSize},
    {"-rr", 0, "", "Deal ranks to the hosts one at a time", kSize},
    {"-grr", 1, "N", "Deal ranks to the hosts N at a time", kSize},
    {"--host -H -hosts -hostlist -hosts-group", 1, "HOST[:SLOTS],...",
     "Use these hosts; ranges such as n[01-16] work", kSize},
    {"--hostfile -f", 1, "FILE", "Use the hosts in FILE", kSize},
    {"-machinefile -machine -machines -machinelist", 1, "FILE",
     "The same, but in the intel dialect its counts are obeyed", kSize},
    {"--default-hostfile", 1, "FILE", "The host file to use when no other is given", kSize},
    {"--nolocal -skip-launch-node", 0, "", "Start no rank on this host", kSize},
    {"--oversubscribe", 0, "", "Allow more ranks than slots; they run unbound", kSize},
    {"--nooversubscribe", 0, "", "Do not, whatever the variables say", kSize},

    {"--map-by --mapby", 1, "POLICY[:MODIFIER]...",
     "slot, node, seq, an object (hwthread, core, l1cache, l2cache, l3cache, numa, die, package), "
     "ppr:N:OBJECT, rankfile:FILE=PATH or PE-LIST=CORES; modifiers include PE=N, SPAN, HWTCPUS and "
     "OVERSUBSCRIBE",
     kPlacement},
    {"--rank-by --rankby", 1, "ORDER", "Number the ranks by slot, node, fill, span or an object",
     kPlacement},
    {"--bind-to --bindto -binding", 1, "OBJECT",
     "Bind each rank to an object, to none, to OBJECT:COUNT or to user:CPUS; or as Intel MPI's "
     "\"pin=no\" or \"domain=socket;order=scatter\" says",
     kPlacement},
    {"--cpu-bind", 1, "KEYWORD",
     "Bind as PALS does: none, depth, numa, socket, core, thread, list:CPUS:... or mask:MASK,...",
     kPlacement},
    {"--depth", 1, "N", "The CPUs of each rank for --cpu-bind; in PALS's drop-in folder, also -d",
     kPlacement},
    {"--cpus-per-rank --cpus-per-proc", 1, "N",
     "Give each rank N cores (default: OMP_NUM_THREADS, or 1)", kPlacement},
    {"--cpu-set --cpu-list --slot-list", 1, "CORES", "Use only these logical cores, such as 0-3,8",
     kPlacement},
    {"--use-hwthread-cpus", 0, "", "Count hardware threads as cores", kPlacement},
    {"--rankfile -rf", 1, "FILE", "Place each rank as FILE's \"rank N=HOST slot=CORES\" lines say",
     kPlacement},
    {"--mem-bind -membind", 1, "POLICY", "Bind memory: local, preferred, interleave or none",
     kPlacement},
    {"--gpus-per-rank -gpus-per-proc -g", 1, "N",
     "Give each rank N GPUs of its own, and the cores nearest to them", kPlacement},
    {"--gpu-bind", 1, "none", "PALS's way to leave every GPU visible, which is the default",
     kPlacement},
    {"--core-kind", 1, "KIND", "Use only performance or only efficiency cores", kPlacement},
    {"--if-busy", 1, "wait|fail|share",
     "What to do when other jobs hold the cores that this one needs", kPlacement},
    {"--ppr", 1, "N:OBJECT", "Old: --map-by ppr:N:OBJECT", kPlacement},
    {"--bynode --loadbalance", 0, "", "Old: --map-by node", kPlacement},
    {"--byslot", 0, "", "Old: --map-by slot", kPlacement},
    {"--bycore", 0, "", "Old: --map-by core", kPlacement},
    {"--bysocket", 0, "", "Old: --map-by package", kPlacement},
    {"--bind-to-core", 0, "", "Old: --bind-to core", kPlacement},
    {"--bind-to-socket", 0, "", "Old: --bind-to package", kPlacement},
    {"--bind-to-none", 0, "", "Old: --bind-to none", kPlacement},

    {"--dialect", 1, "openmpi|intel|mpich",
     "Whose rules apply where launchers differ (default: $RANKRUN_DIALECT, or openmpi)", kOther},
});

// An option that means another. The other's value is `before`, this one's value, and `after`.
struct Synonym {
  std::string_view name;
  std::string_view means;
  std::string_view before;
  std::string_view after;
};

constexpr auto kSynonyms = std::to_array<Synonym>({
    {"pernode", "ppn", "1"},
    {"rr", "grr", "1"},
    {"npersocket", "ppr", "", ":package"},
    {"oversubscribe", "oversubscribe", "yes"},
    {"nooversubscribe", "oversubscribe", "no"},
    {"use-hwthread-cpus", "use-hwthread-cpus", "yes"},
    {"nolocal", "nolocal", "yes"},
    {"bynode", "map-by", "node"},
    {"byslot", "map-by", "slot"},
    {"bycore", "map-by", "core"},
    {"bysocket", "map-by", "package"},
    {"bind-to-core", "bind-to", "core"},
    {"bind-to-socket", "bind-to", "package"},
    {"bind-to-none", "bind-to", "none"},
});

// Each option's variables. The first that is set wins.
constexpr auto kVariables = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"dialect", "RANKRUN_DIALECT"},
    {"default-hostfile",
     "OMPI_MCA_orte_default_hostfile PRTE_MCA_prte_default_hostfile "
     "OMPI_MCA_prte_default_hostfile"},
    {"hydra-hostfile", "I_MPI_HYDRA_HOST_FILE HYDRA_HOST_FILE"},
    {"ppn", "I_MPI_PERHOST"},
    {"map-by",
     "OMPI_MCA_rmaps_base_mapping_policy PRTE_MCA_rmaps_default_mapping_policy "
     "OMPI_MCA_rmaps_default_mapping_policy"},
    {"rank-by",
     "OMPI_MCA_rmaps_base_ranking_policy PRTE_MCA_rmaps_default_ranking_policy "
     "OMPI_MCA_rmaps_default_ranking_policy"},
    {"bind-to",
     "OMPI_MCA_hwloc_base_binding_policy PRTE_MCA_hwloc_default_binding_policy "
     "OMPI_MCA_hwloc_default_binding_policy HYDRA_BINDING"},
    {"cpu-set",
     "OMPI_MCA_hwloc_base_cpu_list OMPI_MCA_hwloc_base_cpu_set PRTE_MCA_hwloc_default_cpu_list"},
    {"cpus-per-rank", "OMPI_MCA_rmaps_base_cpus_per_proc OMPI_MCA_rmaps_base_cpus_per_rank"},
    {"rankfile", "OMPI_MCA_rmaps_rank_file_path OMPI_MCA_orte_rankfile"},
    {"physical-rankfile", "OMPI_MCA_rmaps_rank_file_physical"},
    {"use-hwthread-cpus",
     "OMPI_MCA_hwloc_base_use_hwthreads_as_cpus PRTE_MCA_hwloc_use_hwthreads_as_cpus"},
    {"oversubscribe", "OMPI_MCA_rmaps_base_oversubscribe"},
    {"nolocal", "OMPI_MCA_rmaps_base_no_schedule_local"},
    {"default-slots", "OMPI_MCA_orte_set_default_slots PRTE_MCA_prte_set_default_slots"},
});

constexpr auto kLayoutNames = std::to_array<std::string_view>(
    {"ppn", "grr", "ppr", "map-by", "rank-by", "bind-to", "cpus-per-rank", "cpu-set",
     "use-hwthread-cpus", "mem-bind", "gpus-per-rank", "core-kind", "cpu-bind", "depth"});

}  // namespace

std::span<const OptionSpec> placement_option_specs() { return kPlacementOptions; }

PlacementSettings::PlacementSettings(std::span<const GivenOption> options) {
  for (const GivenOption& option : options) {
    if (std::ranges::find(kPlacementOptions, option.name, &OptionSpec::name) ==
        kPlacementOptions.end())
      continue;
    std::string_view name = option.name;
    Setting setting{option.spelling, option.values.empty() ? "" : option.values.front()};
    if (const auto* synonym = std::ranges::find(kSynonyms, name, &Synonym::name);
        synonym != kSynonyms.end()) {
      name = synonym->means;
      setting.value = fmt::format("{}{}{}", synonym->before, setting.value, synonym->after);
    }
    if (name == "host" && has(name)) setting.value.insert(0, find(name)->value + ",");
    settings_[name] = std::move(setting);
  }
}

Result<> PlacementSettings::add_variables(const LaunchVariables& variables) {
  for (const auto& [name, spellings] : kVariables) {
    if (std::optional<Setting> setting = variables.find(spellings))
      settings_.try_emplace(name, *std::move(setting));
  }
  // A switch that is off is as good as absent, except that it may overrule a --map-by variable.
  for (const std::string_view name : {"use-hwthread-cpus", "nolocal", "physical-rankfile"}) {
    const Setting* setting = find(name);
    if (setting != nullptr && !RANKD_TRY(within(setting->source, parse_switch(setting->value))))
      settings_.erase(name);
  }
  // Intel MPI's "allcores" is the default here, and its "all" counts threads.
  if (const Setting* per_host = find("ppn"); per_host != nullptr && per_host->from_variable) {
    const std::string value = to_lower(per_host->value);
    if (value == "all") settings_.try_emplace("use-hwthread-cpus", *per_host);
    if (value == "all" || value == "allcores" || has("ppr") || has("grr")) settings_.erase("ppn");
  }
  return {};
}

void PlacementSettings::inherit(const PlacementSettings& job) {
  settings_.insert(job.settings_.begin(), job.settings_.end());
}

const Setting* PlacementSettings::find(std::string_view name) const {
  const auto found = settings_.find(name);
  return found == settings_.end() ? nullptr : &found->second;
}

bool PlacementSettings::shapes_layout() const {
  return std::ranges::any_of(kLayoutNames, [&](std::string_view name) { return has(name); });
}

Result<uint32_t> count_of(const PlacementSettings& settings, std::string_view name, uint32_t most) {
  const Setting* setting = settings.find(name);
  if (setting == nullptr) return 0;
  return within(setting->source, parse_count(setting->value, 1, most));
}

}  // namespace rankd
