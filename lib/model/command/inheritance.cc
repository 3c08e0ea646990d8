#include "lib/model/command/inheritance.h"

#include <algorithm>
#include <array>
#include <span>

#include "lib/model/formats/scheduler.h"

namespace rankd {
namespace {

// In these lists, a name that ends in "*" stands for all that begin so.

// A scheduler sets these for each host. Outside an allocation they are the user's own choice.
constexpr auto kDeviceVariables = std::to_array<std::string_view>(
    {"CUDA_VISIBLE_DEVICES*", "CUDA_MPS_*", "NVIDIA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
     "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK", "TMPDIR",
     // Slingshot's credentials.
     "SLINGSHOT_*", "FI_CXI_COLL_JOB_*", "FI_CXI_COLL_MCAST_TOKEN", "FI_CXI_COLL_FABRIC_MGR_URL",
     "FI_CXI_HWCOLL_*"});

// The caller's values of these variables are always wrong on another host.
constexpr auto kHostVariables = std::to_array<std::string_view>(
    {"HOSTNAME",
     // Slurm.
     "SLURMD_NODENAME", "SLURM_CPUS_ON_NODE", "SLURM_GPUS_ON_NODE", "SLURM_SHARDS_ON_NODE",
     "SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_TOPOLOGY_ADDR*", "SLURM_CPU_BIND_LIST",
     "SLURM_MEM_BIND_LIST", "SLURM_STEP_ID", "SLURM_STEPID",
     // The other schedulers.
     "LSB_BIND_*", "PBS_NODENUM", "PBS_MOMPORT", "SGE_BINDING", "SGE_HGR_*", "FLUX_URI",
     // A login.
     "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "SSH_AUTH_SOCK", "XDG_RUNTIME_DIR", "XDG_SESSION_*",
     "DBUS_SESSION_BUS_ADDRESS"});

constexpr auto kAccountVariables =
    std::to_array<std::string_view>({"HOME", "USER", "LOGNAME", "MAIL"});

constexpr auto kOtherJobVariables = std::to_array<std::string_view>(
    {"PMIX_*", "PMI_*", "MPI_LOCALRANKID", "MPI_LOCALNRANKS",
     // Open MPI. Its MPI_Init sets some of these in a process that no launcher has started.
     "OMPI_COMM_WORLD_*", "OMPI_WORLD_*", "OMPI_UNIVERSE_SIZE", "OMPI_APP_CTX_NUM_PROCS",
     "OMPI_NUM_APP_CTX", "OMPI_FIRST_RANKS", "OMPI_COMMAND", "OMPI_ARGV", "OMPI_FILE_LOCATION",
     "OMPI_MCA_ess", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_ess_base_vpid", "OMPI_MCA_pmix",
     "OMPI_MCA_initial_wdir", "OMPI_MCA_num_procs", "OMPI_MCA_orte_ess_*", "OMPI_MCA_orte_app_num",
     "OMPI_MCA_orte_launch", "OMPI_MCA_orte_num_nodes", "OMPI_MCA_orte_hnp_uri",
     "OMPI_MCA_orte_local_daemon_uri", "OMPI_MCA_orte_jobfam_session_dir",
     "OMPI_MCA_orte_top_session_dir", "OMPI_MCA_orte_precondition_transports", "PRTE_LAUNCHED",
     // Hydra, Intel MPI and PALS.
     "HYDI_CONTROL_FD", "HYDRA_BSTRAP_*", "I_MPI_HYDRA_UUID", "I_MPI_INFO_*", "I_MPI_PIN_INFO",
     "I_MPI_PIN_MAPPING", "PALS_RANKID", "PALS_LOCAL_*", "PALS_NODEID", "PALS_APID"});

// These name a task of a scheduler, or a rank of a launcher that has no PMI of its own.
constexpr auto kTaskVariables = std::to_array<std::string_view>(
    {"SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID", "SLURM_GTIDS", "SLURM_TASK_PID",
     "PBS_VNODENUM", "PBS_TASKNUM", "FLUX_TASK_*", "FLUX_JOB_SIZE", "LSF_PM_TASKID",
     "JSM_NAMESPACE_*", "ALPS_APP_PE", "MV2_COMM_WORLD_*", "MPIRUN_RANK", "MP_CHILD"});

// These names are common words, so they are treated as torchrun's only if a variable that is unique
// to torchrun is set too.
constexpr auto kTorchVariables = std::to_array<std::string_view>(
    {"RANK", "LOCAL_RANK", "GROUP_RANK", "ROLE_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE",
     "GROUP_WORLD_SIZE", "ROLE_WORLD_SIZE", "ROLE_NAME", "TORCHELASTIC_RUN_ID",
     "TORCHELASTIC_RESTART_COUNT", "TORCHELASTIC_MAX_RESTARTS", "TORCHELASTIC_USE_AGENT_STORE",
     "TORCHELASTIC_ERROR_FILE"});

// These variables match kOtherJobVariables, but are a user's settings and must be kept.
constexpr auto kSettings = std::to_array<std::string_view>({"PMIX_MCA_*", "PMI_DEBUG"});

// Sites set these variables so that srun can start Intel MPI. Intel's own launcher ignores them.
constexpr auto kIntelPmiVariables =
    std::to_array<std::string_view>({"I_MPI_PMI", "I_MPI_PMI_LIBRARY"});

// Launchers set this variable for their ranks, but a user may set it too.
constexpr std::string_view kOversubscribed = "OMPI_MCA_mpi_oversubscribe";

bool is_among(std::span<const std::string_view> list, std::string_view name) {
  return std::ranges::any_of(list, [&](std::string_view entry) {
    return entry.ends_with('*') ? name.starts_with(entry.substr(0, entry.size() - 1))
                                : name == entry;
  });
}

bool describes_another_job(std::string_view name) {
  return is_among(kOtherJobVariables, name) && !is_among(kSettings, name);
}

}  // namespace

bool describes_a_host(std::string_view name) {
  return is_among(kHostVariables, name) || is_among(kDeviceVariables, name);
}

bool may_give_way(std::string_view name) {
  return describes_a_host(name) || describes_another_job(name) || name == kOversubscribed ||
         is_among(kAccountVariables, name) || is_among(kIntelPmiVariables, name) ||
         is_among(kTaskVariables, name) || is_among(kTorchVariables, name);
}

void drop_other_jobs_variables(Environment& variables) {
  const bool is_of_a_rank = variables.get("PMIX_RANK").has_value();
  // Intel MPI can speak to our PMIx server through any libpmix, but not through Slurm's libpmi2.
  const bool intel_uses_pmix = variables.get("I_MPI_PMI_LIBRARY").value_or("").contains("libpmix");
  variables.erase_if([&](std::string_view name) {
    return describes_another_job(name) || (is_of_a_rank && name == kOversubscribed) ||
           (!intel_uses_pmix && is_among(kIntelPmiVariables, name));
  });
}

void drop_other_ranks_variables(Environment& variables) {
  const bool is_of_a_worker =
      variables.get("TORCHELASTIC_RUN_ID") || variables.get("TORCHELASTIC_RESTART_COUNT");
  variables.erase_if([&](std::string_view name) {
    return is_among(kTaskVariables, name) || (is_of_a_worker && is_among(kTorchVariables, name));
  });
}

Environment lay_over_starter(const Environment& caller, Environment starter, bool other_account) {
  const bool in_allocation = find_scheduler(caller).has_value();
  Environment travelling = caller;
  travelling.erase_if([&](std::string_view name) {
    if (is_among(kDeviceVariables, name)) return in_allocation || starter.get(name).has_value();
    return is_among(kHostVariables, name) || (other_account && is_among(kAccountVariables, name));
  });
  starter.put_all(travelling.entries());
  return starter;
}

}  // namespace rankd
