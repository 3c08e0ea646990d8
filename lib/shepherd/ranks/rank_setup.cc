#include "lib/shepherd/ranks/rank_setup.h"

#include <fmt/ranges.h>
#include <ifaddrs.h>
#include <linux/mempolicy.h>
#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <span>

#include "lib/base/core/text.h"
#include "lib/base/os/process.h"
#include "lib/base/os/tcp.h"
#include "lib/client/job_daemons.h"
#include "lib/model/command/inheritance.h"
#include "lib/model/command/slurm_variables.h"
#include "lib/model/command/transport_key.h"
#include "lib/model/formats/parent_rank.h"
#include "lib/model/formats/scheduler.h"
#include "lib/model/placement/nic_variables.h"
#include "lib/model/placement/thread_variables.h"

namespace rankd {
namespace {

constexpr std::string_view kDefaultPath = "/usr/local/bin:/usr/bin:/bin";

// The variables that ssh or a scheduler gave the daemon, which the shepherd has inherited. Nothing
// if neither started the daemon.
std::optional<Environment> starter_variables() {
  const char* names = getenv(kStarterVariables);
  if (names == nullptr) return std::nullopt;
  Environment variables;
  for (const std::string_view name : split_words(names)) {
    if (const char* value = getenv(std::string(name).c_str())) variables.set(name, value);
  }
  return variables;
}

// Adapts the caller's variables to this host.
Environment localize(const wire::Launch& launch, Environment caller, bool standalone) {
  const bool had_host_name = caller.get("HOSTNAME").has_value();
  if (std::optional<Environment> starter = starter_variables())
    caller = lay_over_starter(caller, *std::move(starter), launch.owner().uid() != geteuid());
  // Only a shell sets HOSTNAME, so few starters provide it.
  if (!standalone && had_host_name) caller.set("HOSTNAME", host_name());
  return caller;
}

// Sets the variables that Open MPI's mpirun gives a rank. The library fills MPI_INFO_ENV from the
// later ones.
void describe_as_mpirun(const JobMap& map, const RankContext& rank, const RankCommand& command,
                        Environment& environment) {
  // The kernel takes no variable of 128 KiB, and MPI_INFO_ENV holds far less.
  constexpr size_t kLongestArguments = 4096;
  const auto set = [&](std::string_view name, const auto& value) {
    environment.set(name, fmt::to_string(value));
  };
  set("OMPI_COMM_WORLD_RANK", rank.rank.value);
  set("OMPI_COMM_WORLD_SIZE", rank.size);
  set("OMPI_COMM_WORLD_LOCAL_RANK", rank.local_rank);
  set("OMPI_COMM_WORLD_LOCAL_SIZE", rank.local_size);
  set("OMPI_COMM_WORLD_NODE_RANK", rank.local_rank);
  set("OMPI_WORLD_SIZE", rank.size);
  set("OMPI_WORLD_LOCAL_SIZE", rank.local_size);
  // Open MPI 4's mpirun refuses to run where this variable is set, and a lone task may call mpirun.
  if (!is_lone_task(map)) set("OMPI_UNIVERSE_SIZE", map.universe_size());

  const auto& sizes = map.launch.layout().app_sizes();
  std::vector<uint32_t> first_ranks(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), first_ranks.begin(), 0U);
  const auto set_list = [&](std::string_view name, const auto& items) {
    set(name, fmt::to_string(fmt::join(items, " ")).substr(0, kLongestArguments));
  };
  set("OMPI_NUM_APP_CTX", sizes.size());
  set_list("OMPI_APP_CTX_NUM_PROCS", sizes);
  set_list("OMPI_FIRST_RANKS", first_ranks);
  set("OMPI_COMMAND", split(command.argv.front(), '/').back());
  if (command.argv.size() > 1) set_list("OMPI_ARGV", std::span(command.argv).subspan(1));
  set("OMPI_MCA_initial_wdir", command.directory);
  set("OMPI_MCA_orte_ess_num_procs", rank.size);
  set("OMPI_MCA_num_procs", rank.size);
}

// Sets OMP_NUM_THREADS to match the binding, unless the rank's own variables set it. The planner
// saw only the job's variables.
void match_threads(const v1::Binding& binding, const RankCommand& command,
                   Environment& environment) {
  const bool is_chosen = std::ranges::any_of(command.environment, [](std::string_view entry) {
    return entry.substr(0, entry.find('=')) == kOpenMpThreads;
  });
  if (binding.threads() == 0 || is_chosen) return;
  for (const std::string_view name : {kOpenMpThreads, kMatchedThreadsVariable})
    environment.set(name, std::to_string(binding.threads()));
}

bool has_only_loopback() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return true;
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const bool is_ipv4 = entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_INET;
    if (is_ipv4 && (entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP) return false;
  }
  return true;
}

// Sets the variables that MPI libraries need under a launcher that is not their own. The user's
// settings win.
void instruct_libraries(const wire::Launch& launch, bool needs_loopback, Environment& environment) {
  // Without these, Open MPI 4 would run as a singleton, even with a scheduler's variables set, and
  // would bind its rank again.
  environment.set_default("OMPI_MCA_schizo", "^orte,slurm,alps,flux,jsm");
  environment.set_default("OMPI_MCA_orte_bound_at_launch", "1");
  environment.set_default(kTransportKeyVariable, transport_key(launch.spec(), launch.name_space()));
  // MPICH 5 would read PMIX_NAMESPACE as an order to use PMIx, which it may have been built
  // without.
  environment.set_default("MPIR_CVAR_PMI_VERSION", "1");
  if (launch.spec().ending().keep_going()) environment.set_default("OMPI_MCA_mpi_ft_enable", "1");
  if (launch.node_plan().crowded()) environment.set_default("OMPI_MCA_mpi_oversubscribe", "1");
  // Put shared-memory files in the scratch folder, where they are removed with the job and cannot
  // collide with those of another node on this machine.
  for (const char* user : {"btl_vader", "btl_sm", "osc_sm", "osc_rdma"}) {
    const std::string name = fmt::format("OMPI_MCA_{}_backing_directory", user);
    const std::string_view old = environment.get(name).value_or("");
    if (old.empty() || old.contains("/rankd-")) environment.set(name, launch.scratch());
  }
  if (needs_loopback && !environment.get("OMPI_MCA_btl_tcp_if_exclude")) {
    environment.set_default("OMPI_MCA_btl_tcp_if_include", "lo");
  }
}

int kernel_policy(v1::MemoryPolicy policy) {
  switch (policy) {
    case v1::MEMORY_POLICY_BIND:
      return MPOL_BIND;
    case v1::MEMORY_POLICY_PREFERRED:
      return MPOL_PREFERRED;
    case v1::MEMORY_POLICY_INTERLEAVE:
      return MPOL_INTERLEAVE;
    default:
      return 0;
  }
}

}  // namespace

RankSetup::RankSetup(const JobMap& map, bool standalone, Coordinator master)
    : map_(map), standalone_(standalone), master_(std::move(master)) {
  const v1::JobSpec& spec = map.launch.spec();
  inherited_.put_all(spec.environment());
  inherited_ = localize(map.launch, std::move(inherited_), standalone);
  drop_other_jobs_variables(inherited_);
  is_in_slurm_job_ = find_scheduler(inherited_) == Scheduler::kSlurm;
  replace_other_ranks_variables(inherited_);
  if (spec.environment_preset() == v1::ENVIRONMENT_PRESET_TORCH)
    set_torch_run_variables(spec, map.launch.job(), inherited_);
  // Open MPI does not use loopback unless told to, and complains if a parameter file also excludes
  // interfaces. The check is cached, as a sweep's shepherd serves many tasks.
  static const bool kIsAlone = standalone && has_only_loopback();
  needs_loopback_ = map.launch.loopback() && (!standalone || kIsAlone);
  shared_.dies_with_parent = true;
  shared_.runs_plain_scripts = spec.startup().runs_plain_scripts();
  const auto& ignored = spec.startup().ignored_signals();
  shared_.ignored_signals.assign(ignored.begin(), ignored.end());
  if (spec.has_umask()) shared_.umask = spec.umask() & 0777;
  for (const v1::ResourceLimit& limit : spec.limits()) {
    for (const auto& [name, resource] : inherited_limits()) {
      if (name == limit.name()) shared_.limits.emplace_back(resource, limit.soft());
    }
  }
}

RankContext RankSetup::context(uint32_t local, uint32_t port) const {
  return {.rank = map_.rank(local),
          .local_rank = local,
          .size = map_.size(),
          .local_size = map_.local_size(),
          .node = map_.launch.node(),
          .app = map_.app(map_.rank(local)),
          .host = map_.hosts[map_.launch.node()],
          .job = JobId(map_.launch.job()),
          .port = port};
}

// Moves the rank to the preload folder or the home folder, if the job asks for that or the host
// lacks the job's directory. A directory that the user chose for the program is kept.
void RankSetup::choose_directory(uint32_t local, RankCommand& command) const {
  const wire::Launch& launch = map_.launch;
  const v1::JobSpec& spec = launch.spec();
  if (command.directory != spec.directory()) return;
  const auto is_missing = [&] { return access(command.directory.c_str(), X_OK) != 0; };
  if (!launch.preload_folder().empty()) {
    if (spec.preload().as_directory() || is_missing()) command.directory = launch.preload_folder();
  } else if (spec.startup().falls_back_to_home() &&
             spec.apps(static_cast<int>(map_.app(map_.rank(local)))).directory().empty() &&
             is_missing()) {
    command.directory = inherited_.get("HOME").value_or(command.directory);
  }
}

// When rankrun imitates another launcher, ranks get only SLURM_NODEID and none of srun's other
// variables, as they would under that launcher.
void RankSetup::replace_other_ranks_variables(Environment& environment) const {
  const wire::Launch& launch = map_.launch;
  drop_other_ranks_variables(environment);
  if (!is_in_slurm_job_) return;
  environment.set("SLURM_NODEID", std::to_string(launch.node()));
  if (launch.spec().placement().stands_in()) return;
  describe_slurm_step(launch.layout().hosts(), map_.hosts.size(), map_.node_of,
                      {launch.node_plan().ranks().data(), map_.local_size()}, environment);
}

void RankSetup::describe_for_nesting(const v1::Binding& binding, Environment& environment) const {
  const wire::Launch& launch = map_.launch;
  // A cluster that a starter has spread over hosts has its socket only on the first host, so nested
  // jobs run standalone.
  if (getenv(kStarterVariables) != nullptr) environment.set(kStandaloneVariable, "1");
  ParentRank rank;
  rank.grant.set_name(map_.hosts[launch.node()]);
  rank.grant.set_cpus(binding.cpus());
  rank.grant.set_gpus(binding.gpus());
  // The scope needs both parts: job ids repeat between clusters, and a shepherd may serve several
  // tasks.
  const std::string scope = fmt::format("{}.{}", getpid(), launch.job());
  if (!launch.node_plan().held_cpus().empty()) rank.cpu_scope = scope;
  if (!launch.node_plan().held_gpus().empty()) rank.gpu_scope = scope;
  describe_as_parent(rank, environment);
}

Environment RankSetup::variables_of(uint32_t local, const RankCommand& command) const {
  const wire::Launch& launch = map_.launch;
  const v1::Binding& binding = map_.binding(local);
  const RankContext rank = context(local, 0);

  Environment environment = inherited_;
  if (command.directory != launch.spec().directory()) environment.set("PWD", command.directory);
  const bool sets_slurm_task = is_in_slurm_job_ && !launch.spec().placement().stands_in();
  if (sets_slurm_task) describe_slurm_task(rank, environment);
  environment.put_all(command.environment);
  // A spawned program's variables are those of its parent, which may be on another host.
  if (launch.has_spawner()) {
    environment = localize(launch, std::move(environment), standalone_);
    replace_other_ranks_variables(environment);
    if (sets_slurm_task) describe_slurm_task(rank, environment);
  }
  match_threads(binding, command, environment);
  environment.put_all(binding.environment());
  // An enclosing rank's cards suit only a job that runs in its place and chooses none itself.
  const v1::Placement& placement = launch.spec().placement();
  if (!placement.within_parent() || placement.nic_choice() != v1::NIC_CHOICE_NONE)
    drop_enclosing_nic_variables(environment);
  set_nic_variables(binding, environment);
  const auto set = [&](std::string_view name, uint64_t number) {
    environment.set(name, std::to_string(number));
  };
  set("RANKD_JOB", launch.job());
  set("RANKD_RANK", rank.rank.value);
  set("RANKD_SIZE", rank.size);
  set("RANKD_LOCAL_RANK", local);
  set("RANKD_LOCAL_SIZE", rank.local_size);
  set("RANKD_APP", rank.app);
  describe_for_nesting(binding, environment);
  const v1::JobSpec& spec = launch.spec();
  if (spec.has_attempt()) set("RANKD_ATTEMPT", spec.attempt());
  if (spec.has_task()) {
    set("RANKD_TASK", spec.task().index());
    environment.set("RANKD_ITEM", spec.task().item());
  }
  if (const std::string& files = launch.preload_folder(); !files.empty()) {
    environment.set("RANKD_FILES", files);
    if (spec.preload().programs())
      environment.set("PATH",
                      fmt::format("{}:{}", files, environment.get("PATH").value_or(kDefaultPath)));
  }
  if (spec.environment_preset() == v1::ENVIRONMENT_PRESET_TORCH) {
    set_torch_variables(map_, local, master_, environment);
    for (const std::string& entry : command.environment) {
      if (entry.starts_with("MASTER_ADDR=") || entry.starts_with("MASTER_PORT="))
        environment.put(entry);
    }
  }
  const bool is_jax = spec.environment_preset() == v1::ENVIRONMENT_PRESET_JAX;
  const bool is_open_mpi = spec.placement().dialect() == v1::DIALECT_OPENMPI;
  if (is_jax || (is_open_mpi && spec.placement().stands_in()))
    describe_as_open_mpi_for_jax(map_, local, environment);
  if (is_jax) {
    environment.set_default("JAX_COORDINATOR_ADDRESS",
                            fmt::format("{}:{}", bracketed(master_.address), master_.port));
  }
  if (is_jax || is_open_mpi) {
    describe_as_mpirun(map_, rank, command, environment);
  } else {
    set("MPI_LOCALRANKID", local);
    set("MPI_LOCALNRANKS", rank.local_size);
  }
  return environment;
}

Result<SpawnRequest> RankSetup::request(uint32_t local, RankCommand command,
                                        const std::vector<std::string>& wireup_variables) const {
  const wire::Launch& launch = map_.launch;
  choose_directory(local, command);
  Environment environment = variables_of(local, command);
  instruct_libraries(launch, needs_loopback_, environment);
  // A spawned program may have inherited its parent's PMI variables.
  if (launch.has_spawner())
    environment.erase_if([](std::string_view name) {
      return name == "PMI_PORT" || name == "PMI_ID" || name == "PMI_FD";
    });
  environment.put_all(wireup_variables);
  if (environment.get("PMI_PORT"))
    environment.set("PMI_ID", std::to_string(map_.rank(local).value));
  environment.set("PMI_RANK", std::to_string(map_.rank(local).value));
  environment.set("PMI_SIZE", std::to_string(map_.size()));
  if (launch.has_spawner()) environment.set("PMI_SPAWNED", "1");
  SpawnRequest request = RANKD_TRY(finish(local, std::move(command), environment));
  request.lets_siblings_trace = true;
  if (launch.spec().hold() == v1::HOLD_ON_EXEC)
    request.stop_on_exec = SpawnRequest::Stop::kRequired;
  return request;
}

Result<SpawnRequest> RankSetup::request_beside(uint32_t local, RankCommand command) const {
  choose_directory(local, command);
  Environment environment = variables_of(local, command);
  drop_other_jobs_variables(environment);
  return finish(local, std::move(command), environment);
}

Result<SpawnRequest> RankSetup::finish(uint32_t local, RankCommand command,
                                       const Environment& environment) const {
  const v1::Binding& binding = map_.binding(local);
  SpawnRequest request = shared_;
  request.paths =
      program_paths(command.argv.front(), environment.get("PATH").value_or(kDefaultPath));
  request.argv = std::move(command.argv);
  request.environment = environment.entries();
  request.directory = std::move(command.directory);
  if (!map_.launch.synthetic_topology()) {
    request.cpus = RANKD_TRY(CpuSet::parse(binding.cpus()));
    request.memory_policy = kernel_policy(binding.mem_policy());
    request.memory_nodes = RANKD_TRY(NumaSet::parse(binding.mems()));
  }
  return request;
}

}  // namespace rankd
