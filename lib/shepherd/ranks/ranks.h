#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/loop/loop.h"
#include "lib/shepherd/ranks/spawner.h"
#include "lib/shepherd/ranks/step_daemon.h"
#include "lib/shepherd/wireup/rank_phases.h"

namespace rankd {

// Owns this node's rank processes, indexed by local rank. It starts, signals and reaps them, and
// decides their outcomes. It never calls PMIx, so a hung server cannot keep a job alive. Use it
// only on the loop's thread.
class Ranks {
 public:
  struct Callbacks {
    // Called when a rank has started or ended, so that there is progress to collect.
    std::function<void()> on_progress;
    std::function<void(pid_t)> on_start;
    // Called when a rank's process has ended or could not start. This is the last chance to handle
    // requests that the rank has sent, such as an abort.
    std::function<void(uint32_t local)> on_exit;
  };

  Ranks(Loop& loop, const JobMap& map, const RankPhases& phases, std::string cgroup,
        Callbacks callbacks);

  // Call exactly one of start() and skip() for each local rank.
  void start(uint32_t local, SpawnRequest request, std::vector<Fd> streams, uint32_t port);
  void skip(uint32_t local, v1::Outcome outcome, const Error& why);
  // As skip(), for a host that has failed the job's check.
  void skip_for_check(uint32_t local, const Error& why);
  // Waits for the starts that are under way. Call this before returning to the loop.
  void finish_starts();

  void aborted(uint32_t local, int code, std::string_view message, int64_t time_ns);
  // Record a crash's stack, a count of busy threads and the use of GPUs for the rank's RankEnd. The
  // highest count is kept.
  void note_crash(uint32_t local, v1::Stack stack) { processes_[local].crash = std::move(stack); }
  void note_busy_threads(uint32_t local, uint32_t count);
  void note_gpu_usage(uint32_t local, const v1::GpuUsage& usage) { processes_[local].gpu = usage; }

  // Sends the signal to each rank's process group.
  void signal(int number);
  // Records that a scheduler has sent this signal to every process of the job.
  void note_broadcast(int number);
  // Records that rankrun has forwarded the same signal, and so has heard it too.
  void confirm_broadcast() { unconfirmed_broadcast_ns_.reset(); }
  void signal_one(uint32_t local, int number);
  // Signals every rank. Those that end from now on count as stopped, unless they were already
  // exiting.
  void stop(int signal_number);

  const RankPhases& phases() const { return phases_; }
  // The local ranks that have ended badly by themselves, in the order of their ends.
  const std::vector<uint32_t>& failed() const { return failed_; }
  bool all_ended() const { return running_.empty(); }
  // The running ranks: the local rank of each pid.
  const std::map<pid_t, uint32_t>& running() const { return running_; }
  bool is_rank(pid_t pid) const { return running_.contains(pid); }
  // Whether any process is left in the group of a rank, such as a wrapper's child.
  bool any_group_alive() const;

  v1::JobEvent::NodeProgress drain_progress() { return std::exchange(progress_, {}); }

 private:
  struct Process {
    pid_t pid = 0;
    std::optional<FdWatch> pidfd;
    // Set by an abort or a stop, ahead of the exit.
    std::optional<v1::RankEnd> verdict;
    std::optional<v1::Stack> crash;
    std::optional<v1::GpuUsage> gpu;
    uint32_t busy_threads = 0;
    int64_t start_ns = 0;
    int warned_by = 0;
    // Delays the reaping after an exit, in case a scheduler's signal arrives that explains the
    // exit.
    std::optional<Timer> linger_timer;
  };

  struct Start {
    uint32_t local = 0;
    uint32_t port = 0;
    std::future<Spawner::Attempt> attempt;
  };

  void watch(uint32_t local, Child child);
  v1::Phase phase(uint32_t local) const { return phases_.of(map_.rank(local)); }
  void handle_exit(uint32_t local);
  void linger(uint32_t local, int64_t ended_ns);
  bool awaits_launcher() const;
  void reap(uint32_t local, int64_t time_ns);
  void kill_aborted();

  Loop& loop_;
  const JobMap& map_;
  const RankPhases& phases_;
  std::string cgroup_;
  Callbacks callbacks_;
  const bool is_scheduled_task_;
  const std::optional<StepDaemon> step_daemon_;
  Spawner spawner_;
  std::vector<Start> starts_;
  std::deque<Process> processes_;
  std::map<pid_t, uint32_t> running_;
  std::vector<uint32_t> failed_;
  bool is_stopped_ = false;
  // When a scheduler's signal came that rankrun is not yet known to have heard.
  std::optional<int64_t> unconfirmed_broadcast_ns_;
  uint64_t oom_kills_ = 0;
  v1::JobEvent::NodeProgress progress_;
  Timer abort_timer_;
};

}  // namespace rankd
