#include "client/rankrun/launch.h"

#include <unistd.h>

#include <csignal>

#include "client/rankrun/detach.h"
#include "client/rankrun/dry_run.h"
#include "client/rankrun/early_exit.h"
#include "lib/base/os/process.h"
#include "lib/base/os/signals.h"
#include "lib/client/local_runs.h"
#include "lib/report/report_file.h"
#include "lib/session/run/job_session.h"
#include "lib/session/run/run_server.h"
#include "lib/session/run/sweep_session.h"

namespace rankd {
namespace {

v1::JobResult stopped_before_start(int signal) {
  v1::JobResult result;
  result.set_stop_reason(v1::STOP_REASON_CANCELLED);
  result.set_exit_code(kExitSignalBase + signal);
  result.set_message(fmt::format("stopped by {} before any rank had started", signal_name(signal)));
  return result;
}

// Takes one run through its steps: choosing the mode, preparing, reaching the cluster, and then a
// dry run, a detached job or a session.
class Launch {
 public:
  Launch(Invocation& run, const Environment& environment)
      : run_(run), environment_(environment), clock_(loop_), verbose_(run.verbose, say_now) {}

  [[noreturn]] void run_and_exit() {
    const Result<> done = run_steps();
    int code = 0;
    if (early_signal() != 0) {
      code = end_without_job(run_.reports, stopped_before_start(early_signal()));
    } else if (!done) {
      code = refuse(run_.reports, done.error());
    }
    slurm_.reset();
    _exit(code);
  }

 private:
  int early_signal() const { return signals_ ? signals_->early_signal() : 0; }
  SlurmSignals* slurm() { return slurm_ ? &*slurm_ : nullptr; }

  // Returns only if the run ends without a session.
  Result<> run_steps() {
    mode_ = choose_run_mode(run_, environment_);
    verbose_.note(mode_.explanation);
    RANKD_TRY(check_run_mode(run_, mode_));
    const std::unique_ptr<PreparedSweep> sweep = RANKD_TRY(prepare_run(run_));
    RANKD_TRY(prepare_warning(run_, environment_, mode_.socket.has_value()));
    if (!run_.is_dry_run() && !run_.spec.detached()) watch_signals();
    RunCluster cluster =
        RANKD_TRY(open_cluster(loop_, run_, mode_, environment_, slurm(), verbose_));
    if (run_.is_dry_run()) return dry_run_on_cluster(loop_, run_, cluster, sweep.get());
    if (run_.spec.detached()) return detach(loop_, *cluster.link, run_);
    if (sweep) {
      RANKD_TRY(check_tasks_fit(*sweep, std::bind_front(plan_on_cluster, std::ref(loop_),
                                                        std::cref(cluster), run_.allocation)));
    }
    if (early_signal() != 0) return {};
    run_session_and_exit(cluster, sweep.get());
  }

  void watch_signals() {
    if (SlurmSignals::are_missed(environment_)) slurm_.emplace(loop_, environment_);
    signals_.emplace(loop_, clock_, !run_.spec.placement().grant().empty(), slurm(),
                     run_.forwarded_signals);
  }

  std::unique_ptr<Session> make_session(const RunCluster& cluster, PreparedSweep* sweep) {
    const RunContext context{.loop = loop_,
                             .clock = clock_,
                             .cluster = *cluster.link,
                             .run = run_,
                             .parent = mode_.parent,
                             .topology_of = std::cref(cluster.topologies),
                             .verbose = verbose_,
                             .signals = *signals_,
                             .on_done = [this] { loop_.stop(); }};
    if (sweep == nullptr) return std::make_unique<JobSession>(context);
    TaskRoom room(cluster.idle, run_.spec, run_.sweep.slots);
    const bool rations_cores = run_.sweep.max_parallel == 0 && tasks_share_cores(run_, mode_);
    const bool has_one_shape = sweep->sizes.shape_count() == 1;
    uint32_t most_at_once = std::min(run_.sweep.max_parallel, kMostParallelTasks);
    if (most_at_once == 0) most_at_once = kMostParallelTasks;
    if (rations_cores && has_one_shape && sweep->items.size() > 0)
      most_at_once = room.count_fitting(sweep->sized_spec(0));
    return std::make_unique<SweepSession>(
        context, *sweep, TaskQueue(*sweep, std::move(room), rations_cores && !has_one_shape),
        most_at_once);
  }

  // This function exits the process itself, because a session must not be destroyed.
  [[noreturn]] void run_session_and_exit(RunCluster& cluster, PreparedSweep* sweep) {
    std::optional<RunServer> server;
    // Where a sandbox allows no such socket, the job runs out of rankctl's reach.
    if (Result<Fd> listener = mode_.socket ? Result<Fd>() : listen_as_local_run();
        listener && *listener) {
      server.emplace(loop_, *cluster.link, *std::move(listener));
    }
    const std::unique_ptr<Session> session = make_session(cluster, sweep);
    if (cluster.daemons)
      cluster.daemons->watch(loop_, [&] { session->give_up("the job's daemons have gone"); });
    session->start();
    loop_.run();
    const int code = session->close();
    if (server) server->finish();
    close_cluster(cluster);
    _exit(code);
  }

  void close_cluster(RunCluster& cluster) {
    // Slurm's signal step ends while the daemons do, and is waited for last.
    if (slurm_) slurm_->release();
    cluster.link.reset();
    if (cluster.daemons) {
      cluster.daemons.reset();
      verbose_.say_through(say_now);
      verbose_.end_stage("removing the daemons");
    }
    slurm_.reset();
  }

  Invocation& run_;
  const Environment& environment_;
  Loop loop_;
  SystemClock clock_;
  VerboseLog verbose_;
  RunMode mode_;
  std::optional<SlurmSignals> slurm_;
  std::optional<LauncherSignals> signals_;
};

}  // namespace

void launch(Invocation run, const Environment& environment) {
  if (run.inherits_ignored_signals) add_ignored_signals(run.spec);
  if (!run.temporary_root.empty()) use_temporary_root(run.temporary_root);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  if (const Result<> room = check_open_file_limit(); !room)
    _exit(refuse(run.reports, room.error()));
  // A report that cannot be written is refused now, and not after the job has run.
  const Result<Fd> report = run.reports.file.empty() ? Fd() : check_report_file(run.reports.file);
  if (!report) _exit(refuse({.document = run.reports.document}, report.error()));
  Launch(run, environment).run_and_exit();
}

}  // namespace rankd
