#include "lib/shepherd/ranks/ranks.h"

#include <sys/wait.h>

#include <csignal>

#include "lib/base/core/text.h"
#include "lib/base/core/time.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/process.h"
#include "lib/model/formats/scheduler.h"
#include "lib/model/job/exit_status.h"
#include "lib/node/supervise/job_cgroup.h"
#include "lib/shepherd/ranks/leftovers.h"

namespace rankd {
namespace {

constexpr size_t kLongestDetail = 1024;
// A rank that has called MPI_Abort gets this long to flush its output and exit by itself.
constexpr std::chrono::milliseconds kAbortGrace(200);
constexpr int64_t kLongestLinger = 50 * kMillisecond;
// A scheduler's signal may never reach rankrun, as when it was sent to one step alone.
constexpr int64_t kLongestWaitForLauncher = 5 * kSecond;
constexpr int64_t kLongestWaitForStepDaemon = 5 * kSecond;

// A rank may have left its process group.
void signal_group(pid_t pid, int number) {
  if (getpgid(pid) != pid) kill(pid, number);
  kill(-pid, number);
}

// Whether a program may take the signal as an order to save its state, or to end.
bool is_warning(int number) {
  return number != 0 && number != SIGCONT && number != SIGSTOP && number != SIGTSTP &&
         number != SIGWINCH;
}

bool is_exiting(const ProcessState& state) { return state.dying || state.state == 'Z'; }

}  // namespace

Ranks::Ranks(Loop& loop, const JobMap& map, const RankPhases& phases, std::string cgroup,
             Callbacks callbacks)
    : loop_(loop),
      map_(map),
      phases_(phases),
      cgroup_(std::move(cgroup)),
      callbacks_(std::move(callbacks)),
      is_scheduled_task_(map.launch.spec().has_task() &&
                         find_scheduler(Environment::of_this_process())),
      step_daemon_(is_scheduled_task_ ? StepDaemon::find() : std::nullopt),
      spawner_(map.local_size()),
      processes_(map.local_size()),
      abort_timer_(loop, [this] { kill_aborted(); }) {}

void Ranks::start(uint32_t local, SpawnRequest request, std::vector<Fd> streams, uint32_t port) {
  starts_.push_back({local, port, spawner_.start(std::move(request), std::move(streams))});
}

void Ranks::finish_starts() {
  for (auto& [local, port, attempt] : std::exchange(starts_, {})) {
    auto [time_ns, child] = attempt.get();
    if (!child) {
      callbacks_.on_exit(local);
      skip(local, v1::OUTCOME_NOT_STARTED, child.error());
      continue;
    }
    v1::RankStart& start = *progress_.add_started();
    start.set_rank(map_.rank(local).value);
    start.set_pid(child->pid);
    if (!map_.launch.synthetic_topology()) start.set_cpus(child->cpus.to_string());
    start.set_port(port);
    start.set_time_ns(time_ns);
    watch(local, *std::move(child));
    callbacks_.on_progress();
  }
}

void Ranks::watch(uint32_t local, Child child) {
  Process& process = processes_[local];
  process.pid = child.pid;
  process.start_ns = monotonic_ns();
  running_[child.pid] = local;
  callbacks_.on_start(child.pid);
  // epoll lists descriptors in the order that they became ready, which is the order of the exits.
  process.pidfd.emplace(loop_, child.pidfd.release_fd(), [this, local] { handle_exit(local); });
}

// A scheduler signals a job's processes one by one, so a rank may save its state and exit with 0
// before the same signal has reached the shepherd. A task must not count as done then. So its rank
// is reaped only after a fiftieth of its running time, and once Slurm's step daemon is asleep.
void Ranks::handle_exit(uint32_t local) {
  Process& process = processes_[local];
  process.pidfd.reset();
  const int64_t ended_ns = monotonic_ns();
  if (!is_scheduled_task_) {
    // The reaping goes behind whatever PMIx's thread has posted of this rank.
    return loop_.post([this, local, ended_ns] { reap(local, ended_ns); });
  }
  process.linger_timer.emplace(loop_, [this, local, ended_ns] { linger(local, ended_ns); });
  const int64_t linger_ns = std::min((ended_ns - process.start_ns) / 50, kLongestLinger);
  if (process.warned_by != 0 || linger_ns < kMillisecond) return linger(local, ended_ns);
  process.linger_timer->start(std::chrono::milliseconds(linger_ns / kMillisecond));
}

// The task also keeps its cores until rankrun has heard the same signal, which may be much later.
// Otherwise the sweep's next task would start on them, in an allocation that is about to end.
void Ranks::linger(uint32_t local, int64_t ended_ns) {
  const bool may_be_warned = processes_[local].warned_by == 0 && step_daemon_ &&
                             monotonic_ns() - ended_ns < kLongestWaitForStepDaemon &&
                             step_daemon_->is_awake();
  if (may_be_warned || awaits_launcher())
    return processes_[local].linger_timer->start(std::chrono::milliseconds(1));
  // libuv reports a signal last in its turn, so the reaping waits for the turn after the next.
  loop_.post([this, local, ended_ns] {
    loop_.post([this, local, ended_ns] {
      if (awaits_launcher()) return linger(local, ended_ns);
      reap(local, ended_ns);
    });
  });
}

bool Ranks::awaits_launcher() const {
  return !is_stopped_ && unconfirmed_broadcast_ns_ &&
         monotonic_ns() - *unconfirmed_broadcast_ns_ < kLongestWaitForLauncher;
}

void Ranks::skip(uint32_t local, v1::Outcome outcome, const Error& why) {
  v1::RankEnd& end = *progress_.add_ended();
  end.set_rank(map_.rank(local).value);
  end.set_outcome(outcome);
  end.set_time_ns(monotonic_ns());
  if (outcome == v1::OUTCOME_NOT_STARTED) {
    end.set_code(why.kind == ErrorKind::kNotFound ? kExitNotFound : kExitCannotExecute);
    end.set_detail(to_valid_utf8(why.message.substr(0, kLongestDetail)));
  }
  callbacks_.on_progress();
}

void Ranks::skip_for_check(uint32_t local, const Error& why) {
  skip(local, v1::OUTCOME_NOT_STARTED, why);
  progress_.mutable_ended()->rbegin()->set_failed_check(true);
}

void Ranks::aborted(uint32_t local, int code, std::string_view message, int64_t time_ns) {
  Process& process = processes_[local];
  if (process.verdict && process.verdict->time_ns() <= time_ns) return;
  v1::RankEnd& end = process.verdict.emplace();
  end.set_outcome(v1::OUTCOME_ABORTED);
  end.set_code(code);
  end.set_time_ns(time_ns);
  end.set_phase(phase(local));
  end.set_detail(to_valid_utf8(trim(message.substr(0, kLongestDetail))));
  abort_timer_.start_unless_running(kAbortGrace);
}

void Ranks::note_busy_threads(uint32_t local, uint32_t count) {
  processes_[local].busy_threads = std::max(processes_[local].busy_threads, count);
}

void Ranks::kill_aborted() {
  for (const auto& [pid, local] : running_) {
    const std::optional<v1::RankEnd>& verdict = processes_[local].verdict;
    if (verdict && verdict->outcome() == v1::OUTCOME_ABORTED) signal_group(pid, SIGKILL);
  }
}

void Ranks::signal(int number) {
  for (const auto& [pid, local] : running_) {
    if (is_warning(number) && !is_exiting(read_process_state(pid).value_or(ProcessState())))
      processes_[local].warned_by = number;
    signal_group(pid, number);
  }
}

void Ranks::note_broadcast(int number) {
  for (const auto& [pid, local] : running_) processes_[local].warned_by = number;
  unconfirmed_broadcast_ns_ = monotonic_ns();
}

void Ranks::signal_one(uint32_t local, int number) {
  if (is_rank(processes_[local].pid)) signal_group(processes_[local].pid, number);
}

void Ranks::stop(int signal_number) {
  is_stopped_ = true;
  for (const auto& [pid, local] : running_) {
    Process& process = processes_[local];
    const ProcessState state = read_process_state(pid).value_or(ProcessState());
    if (process.verdict || is_exiting(state)) continue;
    v1::RankEnd& end = process.verdict.emplace();
    end.set_outcome(v1::OUTCOME_STOPPED);
    end.set_time_ns(monotonic_ns());
    end.set_phase(phase(local));
    end.set_activity(activity_of(state.state));
  }
  signal(signal_number);
  if (signal_number != SIGKILL) signal(SIGCONT);
}

bool Ranks::any_group_alive() const {
  return std::ranges::any_of(processes_, [](const Process& process) {
    return process.pid != 0 && kill(-process.pid, 0) == 0;
  });
}

void Ranks::reap(uint32_t local, int64_t time_ns) {
  callbacks_.on_exit(local);
  Process& process = processes_[local];
  remove_openmp_file(process.pid);
  int status = 0;
  rusage usage{};
  wait4(process.pid, &status, 0, &usage);
  running_.erase(process.pid);

  v1::RankEnd& end = *progress_.add_ended() = process.verdict.value_or(v1::RankEnd());
  end.set_rank(map_.rank(local).value);
  end.set_peak_memory_bytes(static_cast<uint64_t>(usage.ru_maxrss) * 1024);
  end.set_cpu_ns((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * kSecond +
                 (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000);
  end.set_busy_threads(process.busy_threads);
  end.set_warned_by(process.warned_by);
  if (process.gpu) *end.mutable_gpu() = *process.gpu;
  if (process.crash) *end.mutable_crash() = *process.crash;
  if (end.outcome() != v1::OUTCOME_ABORTED) {
    end.set_time_ns(time_ns);
    if (WIFSIGNALED(status)) end.set_signal(WTERMSIG(status));
    if (WIFEXITED(status)) end.set_code(WEXITSTATUS(status));
  }
  if (!process.verdict) {
    const bool in_mpi = phase(local) == v1::PHASE_CONNECTED || phase(local) == v1::PHASE_IN_FENCE;
    const v1::Outcome normal = in_mpi ? v1::OUTCOME_UNFINALIZED : v1::OUTCOME_EXITED;
    end.set_outcome(WIFSIGNALED(status) ? v1::OUTCOME_SIGNALED : normal);
    end.set_phase(phase(local));
    if (end.signal() == SIGKILL && count_oom_kills(cgroup_) > oom_kills_) {
      ++oom_kills_;
      end.set_out_of_memory(true);
    }
  }
  if (end.outcome() == v1::OUTCOME_EXITED ? end.code() != 0 : end.outcome() != v1::OUTCOME_STOPPED)
    failed_.push_back(local);
  callbacks_.on_progress();
}

}  // namespace rankd
