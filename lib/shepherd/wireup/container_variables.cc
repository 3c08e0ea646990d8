#include "lib/shepherd/wireup/container_variables.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

// Names the variables that were added for a container, so that a nested job can remove them.
constexpr std::string_view kAddedNames = "RANKD_CONTAINER_VARIABLES";

// These settings keep libraries from reading a neighbour's memory, or its files in /proc.
constexpr auto kForSeparateProcesses = std::to_array<std::string_view>(
    {"OMPI_MCA_btl_vader_single_copy_mechanism=none", "OMPI_MCA_smsc=^cma",
     "MPIR_CVAR_CH4_CMA_ENABLE=0", "UCX_POSIX_USE_PROC_LINK=n", "UCX_TLS=^cma"});
// Open MPI does not map a neighbour's shared memory if the two have the same pid, and crashes.
// These settings make it prefer any other transport.
constexpr auto kForSeparatePids = std::to_array<std::string_view>(
    {"OMPI_MCA_btl_vader_exclusivity=0", "OMPI_MCA_btl_sm_exclusivity=0"});
// MPICH can keep its shared memory nowhere but in /dev/shm.
constexpr std::string_view kForSeparateSharedMemory = "MPIR_CVAR_NOLOCAL=1";

bool is_for_wireup(std::string_view name, bool is_inherited) {
  if (name.starts_with("PMIX_") || name.starts_with("PMI_") || name.starts_with("MPI_LOCAL"))
    return true;
  // A nested job inherits the last two from its parent.
  return (name.starts_with("OMPI_") && !is_inherited) || name == "OMPI_MCA_schizo" ||
         name == "MPIR_CVAR_PMI_VERSION";
}

// The runtime hands each copy to a shell, which would run or change other text.
bool survives_a_shell(std::string_view name, std::string_view value) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  return std::ranges::all_of(name, is_plain) && value.find_first_of("$`\\") == value.npos;
}

// The variables that the container should have, under their plain names.
Environment choose_variables(const Wrappers& wrappers, const Environment& inherited,
                             const Environment& of_rank, std::string_view scratch) {
  Environment chosen;
  const auto offer = [&](std::string_view setting) {
    const std::string_view name = split(setting, '=').front();
    chosen.set(name, of_rank.get(name).value_or(setting.substr(name.size() + 1)));
  };
  for (const std::string& entry : of_rank.entries()) {
    const std::string_view name = split(entry, '=').front();
    const std::string_view value = std::string_view(entry).substr(name.size() + 1);
    const bool is_inherited = inherited.get(name) == value;
    // The host's folders mean nothing in an image.
    const bool is_launchers =
        (!is_inherited && name != "PATH" && name != "PWD" && name != "HOME" &&
         !name.starts_with("APPTAINER") && !name.starts_with("SINGULARITY")) ||
        name.starts_with("OMPI_MCA_");
    if (!is_for_wireup(name, is_inherited) && !(wrappers.clears_environment && is_launchers))
      continue;
    const bool moves = wrappers.hides_scratch && value == scratch;
    chosen.set(name, moves ? kScratchInContainer : value);
  }
  if (wrappers.separates_processes) {
    std::ranges::for_each(kForSeparateProcesses, offer);
    // Without links in /proc, UCX's files would outlive a rank that is killed.
    offer(fmt::format("UCX_POSIX_DIR={}", wrappers.hides_scratch ? kScratchInContainer : scratch));
  }
  if (wrappers.separates_pids) std::ranges::for_each(kForSeparatePids, offer);
  if (wrappers.separates_shared_memory) offer(kForSeparateSharedMemory);
  return chosen;
}

// Makes the list of mounts in `name` end with `ours`, if any, in place of an outer job's.
void set_scratch_mount(std::string_view name, std::string_view ours, Environment& variables) {
  std::vector<std::string_view> mounts = split(variables.get(name).value_or(""), '\n');
  std::erase_if(mounts,
                [](auto each) { return each.empty() || each.ends_with(kScratchInContainer); });
  if (!ours.empty()) mounts.push_back(ours);
  variables.set(name, fmt::to_string(fmt::join(mounts, "\n")));
  if (mounts.empty()) variables.erase_if([&](std::string_view each) { return each == name; });
}

void remove_earlier_additions(Environment& variables) {
  const std::string list(variables.get(kAddedNames).value_or(""));
  const std::vector<std::string_view> names = split_words(list);
  variables.erase_if([&](std::string_view name) {
    return name == kAddedNames || std::ranges::count(names, name) > 0;
  });
  for (const char* name : {"APPTAINER_MOUNT", "SINGULARITY_MOUNT"})
    set_scratch_mount(name, "", variables);
}

void add_for_container(const Wrappers& wrappers, const Environment& inherited,
                       std::string_view scratch, Environment& variables) {
  std::vector<std::string> runtimes{"APPTAINER"};
  if (wrappers.may_run_singularity) runtimes.emplace_back("SINGULARITY");
  std::vector<std::string> added;
  for (const std::string& entry :
       choose_variables(wrappers, inherited, variables, scratch).entries()) {
    const std::string_view name = split(entry, '=').front();
    const std::string_view value = std::string_view(entry).substr(name.size() + 1);
    const std::string suffix = fmt::format("ENV_{}", name);
    // The user's own copy wins, under either runtime's name.
    if (!survives_a_shell(name, value) || variables.get("APPTAINER" + suffix) ||
        variables.get("SINGULARITY" + suffix)) {
      continue;
    }
    for (const std::string& runtime : runtimes)
      variables.set(added.emplace_back(runtime + suffix), value);
  }
  variables.set(kAddedNames, fmt::to_string(fmt::join(added, " ")));
  if (!wrappers.hides_scratch) return;
  const std::string mount =
      fmt::format("type=bind,\"source={}\",destination={}", scratch, kScratchInContainer);
  for (const std::string& runtime : runtimes)
    set_scratch_mount(runtime + "_MOUNT", mount, variables);
}

}  // namespace

void pass_into_container(const Wrappers& wrappers, const JobMap& map, const Environment& inherited,
                         std::vector<std::string>& entries) {
  // A job's only rank needs no wire-up to know its world, and its script may call another launcher.
  const bool is_wanted =
      wrappers.starts_with_runtime ||
      (wrappers.may_run_apptainer && (map.size() > 1 || map.launch.has_spawner()));
  const auto lists_additions = [](std::string_view entry) {
    return entry.starts_with(kAddedNames);
  };
  if (!is_wanted && std::ranges::none_of(entries, lists_additions)) return;

  Environment variables;
  variables.put_all(entries);
  remove_earlier_additions(variables);
  if (is_wanted) add_for_container(wrappers, inherited, map.launch.scratch(), variables);
  entries = variables.entries();
}

}  // namespace rankd
