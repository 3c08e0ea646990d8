#include "lib/cli/options/foreign_variables.h"

#include <algorithm>
#include <array>

#include "lib/model/formats/scheduler.h"
#include "lib/model/formats/words.h"

namespace rankd {
namespace {

// Which values of a setting ask for nothing but what rankrun does anyway.
enum class Harmless { kNoValue, kOff, kOn };

struct RefusedVariable {
  // Separated by spaces.
  std::string_view names;
  Harmless harmless;
  std::string_view advice;
  // Harmless values that are no switch's words, separated by spaces.
  std::string_view defaults;
};

constexpr auto kRefusedVariables = std::to_array<RefusedVariable>({
    {"OMPI_MCA_orte_allowed_exit_without_sync PRTE_MCA_prte_allowed_exit_without_sync",
     Harmless::kOff, "With --keep-going, a rank that exits without MPI_Finalize stops no other"},
    {"OMPI_MCA_orte_report_child_jobs_separately PRTE_MCA_prte_report_child_jobs_separately",
     Harmless::kOff, "Spawned jobs always count in the exit code"},
    {"OMPI_MCA_orte_max_restarts PRTE_MCA_state_base_max_restarts PRTE_MCA_state_base_autorestart",
     Harmless::kOff, "--retries restarts a whole job, and nothing restarts one rank"},
    {"OMPI_MCA_orte_max_vm_size PRTE_MCA_prte_max_vm_size", Harmless::kNoValue,
     "Choose the hosts with --host or --hostfile", "-1"},
    {"OMPI_MCA_orte_soft_locations PRTE_MCA_prte_set_default_slots_override", Harmless::kOff,
     "Choose the hosts and their slots with --host or --hostfile"},
    {"OMPI_MCA_orte_xml_file", Harmless::kNoValue, "--report FILE writes rankd's own report"},
    {"OMPI_MCA_orte_xterm", Harmless::kNoValue, "Start a terminal with --wrap"},
    {"OMPI_MCA_hwloc_base_topo_file PRTE_MCA_hwloc_use_topo_file", Harmless::kNoValue,
     "Ranks are bound by the real machine. To plan for another, use --dry-run --topology FILE"},
    {"OMPI_MCA_rmaps_dist_device", Harmless::kNoValue,
     "Choose the cores with --map-by numa or --cpu-set"},
    {"OMPI_MCA_odls_base_signal_direct_children_only "
     "PRTE_MCA_odls_base_signal_direct_children_only",
     Harmless::kOff, "A signal always goes to a rank's whole process group"},
    {"OMPI_MCA_filem_raw_flatten_directory_trees PRTE_MCA_filem_raw_flatten_directory_trees",
     Harmless::kOff, "Preloaded files keep their folders"},
    {"OMPI_MCA_plm_rsh_chdir PRTE_MCA_plm_ssh_chdir", Harmless::kNoValue,
     "Choose the ranks' directory with -wdir"},
    {"PRTE_MCA_prte_set_max_sys_limits", Harmless::kOff,
     "Ranks get the caller's limits, so raise those with ulimit"},
    {"I_MPI_JOB_ABORT_SIGNAL", Harmless::kNoValue,
     "After a failure the ranks get SIGTERM, and SIGKILL after --grace", "9 15"},
    {"I_MPI_HBW_POLICY", Harmless::kNoValue,
     "Choose the ranks' memory with --wrap 'all:numactl ...'"},
    {"I_MPI_PIN_RESPECT_CPUSET", Harmless::kOn,
     "Ranks never leave the CPUs that the job was given"},
    {"I_MPI_PIN_PROCS I_MPI_PIN_AFFINITY_LIST", Harmless::kNoValue, "Use I_MPI_PIN_PROCESSOR_LIST"},
    {"I_MPI_OFFLOAD_CELL_LIST I_MPI_OFFLOAD_DEVICE_LIST I_MPI_OFFLOAD_DEVICES I_MPI_OFFLOAD_DOMAIN "
     "I_MPI_OFFLOAD_DOMAIN_SIZE",
     Harmless::kNoValue, "Give the ranks their GPUs with --gpus-per-rank", "all -1"},
});

bool is_harmless(const RefusedVariable& row, const std::string& value) {
  if (std::ranges::count(split_words(row.defaults), value) > 0) return true;
  const Result<bool> is_on = parse_switch(value);
  return row.harmless != Harmless::kNoValue && is_on && *is_on == (row.harmless == Harmless::kOn);
}

// Sites set this on login nodes, so that nobody runs a job there.
Result<> check_allocation_required(const LaunchVariables& variables) {
  const std::optional<Setting> required =
      variables.find("OMPI_MCA_orte_allocation_required PRTE_MCA_prte_allocation_required");
  if (!required || !RANKD_TRY(within(required->source, parse_switch(required->value))) ||
      find_scheduler(variables.environment) || variables.find("RANKD_ALLOCATION RANKD_JOB")) {
    return {};
  }
  return fail("{} allows jobs only inside an allocation, and this run is in none",
              required->source);
}

// Slurm itself sets this parameter in every job. Its usual words ask for what rankrun's srun does
// anyway.
Result<> check_srun_arguments(const LaunchVariables& variables) {
  const std::optional<Setting> extra =
      variables.find("OMPI_MCA_plm_slurm_args PRTE_MCA_plm_slurm_args");
  if (!extra || find_scheduler(variables.environment) != Scheduler::kSlurm) return {};
  const auto harmless = split_words(
      "--external-launcher --overlap --cpu-bind=none --cpu_bind=none --mpi=none --mem=0");
  for (const std::string_view word : split_words(extra->value)) {
    if (std::ranges::count(harmless, word) > 0) continue;
    return fail("{}: rankrun's srun takes no {:.40}; set one of srun's SLURM_ variables instead",
                extra->source, word);
  }
  return {};
}

}  // namespace

Result<> check_foreign_variables(const LaunchVariables& variables) {
  for (const RefusedVariable& row : kRefusedVariables) {
    for (const std::string_view name : split_words(row.names)) {
      if (const auto setting = variables.find(name); setting && !is_harmless(row, setting->value))
        return fail("{}={:.40} is not supported. {}", setting->source, setting->value, row.advice);
    }
  }
  RANKD_TRY(check_srun_arguments(variables));
  return check_allocation_required(variables);
}

}  // namespace rankd
