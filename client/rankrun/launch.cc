#include "client/rankrun/launch.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <csignal>

#include "client/rankrun/dry_run.h"
#include "client/rankrun/run_mode.h"
#include "lib/base/core/text.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/files.h"
#include "lib/base/os/memory.h"
#include "lib/base/os/process.h"
#include "lib/base/os/signals.h"
#include "lib/base/os/spawn.h"
#include "lib/client/local_runs.h"
#include "lib/client/own_daemons.h"
#include "lib/client/topologies.h"
#include "lib/launch/standalone/embedded_cluster.h"
#include "lib/model/job/window.h"
#include "lib/model/placement/planner.h"
#include "lib/report/report_file.h"
#include "lib/report/wording.h"
#include "lib/session/attempt/preload_files.h"
#include "lib/session/run/job_session.h"
#include "lib/session/run/run_server.h"
#include "lib/session/run/sweep_session.h"

namespace rankd {
namespace {

void say_now(const std::string& message) {
  write_all(STDERR_FILENO, message_line("rankrun", message));
}

bool input_is_null() {
  struct stat status{};
  return fstat(STDIN_FILENO, &status) == 0 && S_ISCHR(status.st_mode) &&
         status.st_rdev == makedev(1, 3);
}

// What ranks inherit from this process.
Result<> add_process_state(Invocation& run) {
  v1::JobSpec& spec = run.spec;
  // This keeps symbolic links, which may lead elsewhere on another node.
  const std::unique_ptr<char, decltype(&free)> directory(get_current_dir_name(), free);
  if (!directory) return fail_errno("cannot find the working directory");
  spec.set_directory(directory.get());
  const mode_t own_umask = umask(0);
  umask(own_umask);
  if (!spec.has_umask()) spec.set_umask(own_umask);
  for (const auto& [name, resource] : inherited_limits()) {
    if (run.limits && std::ranges::count(*run.limits, name) == 0) continue;
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0) continue;
    v1::ResourceLimit& entry = *spec.add_limits();
    entry.set_name(std::string(name));
    entry.set_soft(limit.rlim_cur);
  }
  v1::Streams& streams = *spec.mutable_streams();
  if (!spec.detached() && !run.reports.document && isatty(STDOUT_FILENO) != 0)
    streams.set_terminal(true);
  if (streams.has_pty()) {
    *streams.mutable_pty() = to_message(window_of(STDIN_FILENO));
  } else if (streams.stdin_ranks() == "0" && input_is_null()) {
    // Rank 0 can open /dev/null itself. Any other list must still be checked.
    streams.clear_stdin_ranks();
  }
  return {};
}

Result<> detach(Loop& loop, JobLink& link, const Invocation& run) {
  wire::Request request;
  *request.mutable_submit_job()->mutable_spec() = run.spec;
  request.mutable_submit_job()->set_allocation(run.allocation);
  request.mutable_submit_job()->set_idempotency_key(random_hex(16));
  const uint64_t id = RANKD_TRY(link.call(loop, std::move(request))).submit_job().job();
  v1::JobEvent submitted;
  submitted.set_job(id);
  submitted.set_time_ns(wall_ns());
  *submitted.mutable_submitted()->mutable_spec() = run.spec;
  JobRecord job;
  job.apply(submitted);
  std::string text = fmt::format("{}\n", id);
  if (run.reports.document) {
    text.clear();
    DocumentWriter(*run.reports.document, [&](std::string_view piece) {
      text += piece;
    }).finish(job);
  }
  if (!write_all(STDOUT_FILENO, text)) return fail_errno("job {} runs, but stdout failed", id);
  return run.reports.file.empty() ? Result<>() : write_report_file(run.reports.file, job);
}

// As Open MPI's --report-pid has it, "-" is stdout and "+" is stderr.
Result<> report_pid(const std::string& file) {
  if (file.empty()) return {};
  const std::string line = fmt::format("{}\n", getpid());
  if (file != "-" && file != "+") return write_file(file, line);
  write_all(file == "-" ? STDOUT_FILENO : STDERR_FILENO, line);
  return {};
}

Result<> check_logins(const Invocation& run, std::string_view why) {
  if (run.logins.empty()) return {};
  for (const std::string& host : named_hosts(run.spec))
    RANKD_TRY(check_own_login(host, run.logins.find(host), why));
  return {};
}

// A sweep's items, and what its journal says of them.
struct Sweep {
  explicit Sweep(Items all) : items(std::move(all)), tasks(items.size()) {}

  Items items;
  TaskTable tasks;
  std::unique_ptr<SweepJournal> journal;
};

// Everything that can be refused before a daemon is started. Gives null unless it is a sweep.
Result<std::unique_ptr<Sweep>> prepare(Invocation& run, bool dry_run) {
  RANKD_TRY(add_process_state(run));
  raise_open_file_limit();
  keep_freed_memory();
  run.preload_files = RANKD_TRY(find_preload_files(run.preload, run.spec));
  std::unique_ptr<Sweep> sweep;
  if (run.spec.has_task()) sweep = std::make_unique<Sweep>(RANKD_TRY(read_items(run)));
  if (dry_run) return sweep;
  if (const std::string& path = run.sweep.journal; !path.empty()) {
    sweep->journal = RANKD_TRY(open_journal(run, sweep->items, sweep->tasks));
    if (const size_t damaged = sweep->journal->damaged_records(); damaged > 0)
      say_now(fmt::format("passing over {} of {}", counted(damaged, "damaged record"), path));
  }
  RANKD_TRY(report_pid(run.pid_file));
  return sweep;
}

// Such tasks never wait for cores, so the controller's queue does not hold them back.
bool tasks_share_cores(const Invocation& run, uint64_t parent) {
  const v1::Placement& placement = run.spec.placement();
  return run.spec.has_task() &&
         ((parent != 0 && !placement.within_parent()) || placement.if_busy() == v1::IF_BUSY_SHARE);
}

bool needs_topologies(const Invocation& run, uint64_t parent) {
  return run.display_map || run.report_bindings || run.shows_usage ||
         is_html_report(run.reports.file) || tasks_share_cores(run, parent) ||
         (run.spec.has_task() && run.action == Invocation::Action::kDryRun);
}

// The session is never destroyed: its threads may be blocked on our input or output.
template <typename Session>
int run_session(Session* session, Loop& loop, OwnDaemons* daemons) {
  if (daemons != nullptr)
    daemons->watch(loop, [session] { session->give_up("the job's daemons have gone"); });
  return session->run();
}

// What hears the signals for a run. It outlives a start that fails, so that such a start can say
// so.
struct SignalSources {
  int early_signal() const { return all ? all->early_signal() : 0; }

  std::optional<SlurmSignals> slurm;
  std::optional<LauncherSignals> all;
};

// Returns only what ends without a session.
Result<> run_job(Loop& loop, Invocation& run, const Environment& environment,
                 SignalSources& signals) {
  const bool dry_run = run.action == Invocation::Action::kDryRun;
  const auto [socket, parent, explanation] = choose_run_mode(run, environment);
  VerboseLog verbose(run.verbose, say_now);
  if (run.verbose) verbose.note(explanation);
  if (!socket && run.spec.detached() && !dry_run) {
    return fail("--detach needs a cluster; start one with `rankctl up`, and set RANKD_SOCKET");
  }
  if (!socket && run.insists_on_allocation)
    return fail("--allocation needs a cluster, and this run has none");
  if (!socket && !run.needs_cluster.empty() && !dry_run) {
    return fail(
        "{} needs a cluster, whose jobs share their published names; start one with `rankctl up`",
        run.needs_cluster);
  }
  if (!socket) run.allocation = 0;
  const std::unique_ptr<Sweep> sweep = RANKD_TRY(prepare(run, dry_run));
  std::optional<SlurmSignals>& slurm_signals = signals.slurm;
  if (!dry_run && !run.spec.detached()) {
    if (SlurmSignals::are_missed(environment)) slurm_signals.emplace(loop, environment);
    signals.all.emplace(loop, !run.spec.placement().grant().empty(),
                        slurm_signals ? &*slurm_signals : nullptr);
  }
  std::unique_ptr<OwnDaemons> daemons;
  if (!socket && OwnDaemons::are_needed(run.spec, environment)) {
    // Beside the daemons' own step, it costs no time.
    if (slurm_signals) slurm_signals->start_now();
    daemons = RANKD_TRY(OwnDaemons::start(
        loop, {run.spec, run.logins, run.rsh, environment, say_now, run.verbose}));
    verbose.end_stage("starting the daemons");
  } else {
    RANKD_TRY(check_logins(run, socket ? "a cluster runs a job as its caller" : "it is this host"));
  }
  std::unique_ptr<JobLink> link =
      RANKD_TRY(socket || daemons ? link_to_cluster(loop, socket ? *socket : daemons->socket())
                                  : link_to_this_host(loop, run.spec, dry_run));
  verbose.end_stage(socket || daemons ? "connecting" : "discovering this host");
  Topologies topologies;
  if (needs_topologies(run, parent))
    topologies =
        RANKD_TRY(Topologies::fetch(std::bind_front(&JobLink::call, link.get(), std::ref(loop))));
  const TopologyLookup topology_of = std::cref(topologies);
  const ClusterOffer idle{topologies.in_service(), host_name(), !socket};

  if (dry_run) {
    wire::Request request;
    *request.mutable_plan_job()->mutable_spec() = run.spec;
    request.mutable_plan_job()->set_allocation(run.allocation);
    const v1::Plan plan = RANKD_TRY(link->call(loop, request)).plan_job().plan();
    return sweep ? show_sweep_dry_run(run, sweep->items, plan, idle, topology_of)
                 : show_dry_run(run, plan, topology_of);
  }
  if (run.spec.detached()) return detach(loop, *link, run);
  if (signals.early_signal() != 0) return {};

  std::optional<RunServer> server;
  // Where a sandbox allows no such socket, the job runs out of rankctl's reach.
  if (Result<Fd> listener = socket ? Result<Fd>() : listen_as_local_run(); listener && *listener)
    server.emplace(loop, *link, *std::move(listener));
  const RunContext context{loop, *link, run, parent, topology_of, verbose, *signals.all};
  uint32_t most_at_once = std::min(run.sweep.max_parallel, kMostParallelTasks);
  if (most_at_once == 0)
    most_at_once =
        tasks_share_cores(run, parent) ? count_fitting_tasks(run.spec, idle) : kMostParallelTasks;
  const int code =
      sweep ? run_session(new SweepSession(context, {sweep->items, sweep->tasks,
                                                     sweep->journal.get(), most_at_once}),
                          loop, daemons.get())
            : run_session(new JobSession(context), loop, daemons.get());
  if (server) server->finish();
  if (slurm_signals) slurm_signals->release();
  link.reset();
  if (daemons) {
    daemons.reset();
    verbose.say_through(say_now);
    verbose.end_stage("removing the daemons");
  }
  slurm_signals.reset();
  _exit(code);
}

v1::JobResult stopped_before_start(int signal) {
  v1::JobResult result;
  result.set_stop_reason(v1::STOP_REASON_CANCELLED);
  result.set_exit_code(kExitSignalBase + signal);
  result.set_message(fmt::format("stopped by {} before any rank had started", signal_name(signal)));
  return result;
}

}  // namespace

void launch(Invocation run, const Environment& environment) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  if (const Result<> room = check_open_file_limit(); !room)
    _exit(refuse(run.reports, room.error()));
  Loop loop;
  // Better now than after the job has run.
  const Result<Fd> report = run.reports.file.empty() ? Fd() : check_report_file(run.reports.file);
  if (!report) _exit(refuse({.document = run.reports.document}, report.error()));
  SignalSources signals;
  const Result<> done = run_job(loop, run, environment, signals);
  int code = 0;
  if (const int signal = signals.early_signal(); signal != 0) {
    code = end_without_job(run.reports, stopped_before_start(signal));
  } else if (!done) {
    code = refuse(run.reports, done.error());
  }
  signals.slurm.reset();
  _exit(code);
}

}  // namespace rankd
