#pragma once

#include <functional>
#include <list>
#include <optional>

#include "lib/net/channel/sample_tree.h"
#include "lib/shepherd/inspect/crash_watch.h"
#include "lib/shepherd/inspect/exec_sessions.h"
#include "lib/shepherd/inspect/gpu_usage.h"
#include "lib/shepherd/inspect/idle_watch.h"
#include "lib/shepherd/inspect/progress_file.h"
#include "lib/shepherd/inspect/usage.h"
#include "lib/shepherd/inspect/wireup_watch.h"
#include "lib/shepherd/ranks/output.h"

namespace rankd {

// The shepherd's features for looking into a running job: samples of stacks and of usage, stacks of
// crashes, the limit on silence, ranks that never connect, and commands beside a rank. It owns the
// tracer and the watches. Use it only on the loop's thread.
class Inspector {
 public:
  struct Host {
    // `transmit` sends to another node of the job, and `send` to the controller. Either message may
    // be lost.
    std::function<void(const PacketView&)> transmit;
    std::function<void(const wire::RankRequest&)> send;
    // Describes a process that runs `argv` with a local rank's directory, variables and binding.
    std::function<Result<SpawnRequest>(uint32_t local, std::vector<std::string> argv)> beside_rank;
  };

  Inspector(Loop& loop, const JobMap& map, Ranks& ranks, const OutputCollector& output, Host host);
  Inspector(const Inspector&) = delete;

  // Whether each rank must be started stopped and then passed to watch(), so that its crash can be
  // caught.
  bool watches_crashes() const;
  void watch(pid_t rank);
  // Call this once the ranks have been started.
  void begin();

  void handle_order(const wire::Order& order);
  // Returns false for a packet that is not about a sample.
  bool handle_packet(const PacketView& packet);
  // Handles the wait status of a child or a traced thread. Call review() after the last of a batch.
  void handle_status(pid_t pid, int status);
  void review();
  // Removes from the ranks' ends the crashes of children that did not cause them.
  void drop_handled_crashes(v1::JobEvent::NodeProgress& progress) {
    crashes_.drop_handled(progress, map_);
  }
  void controller_lost();
  bool runs_commands() const { return commands_.any_open(); }
  void end_commands() { commands_.hang_up_all(); }

 private:
  // All the samplings for one order share one time limit, which counts from `asked_ns`.
  struct StackRequest {
    wire::SampleOrder order;
    int64_t asked_ns = 0;
  };

  std::vector<std::pair<uint32_t, pid_t>> find_ranks(const std::string& list) const;
  void sample_stacks(const wire::SampleOrder& order);
  void resample_ended(const StackRequest& request, std::span<StackSampling::Thread> taken);
  void start_sampling(const StackRequest& request, std::vector<StackSampling::Thread> threads,
                      std::function<void(std::span<StackSampling::Thread>)> done);
  void finish_stacks(const wire::SampleOrder& order, std::span<StackSampling::Thread> threads);
  void sample_usage(const wire::SampleOrder& order);
  void finish_usage(const wire::SampleOrder& order, const std::map<pid_t, UsageReading>& first,
                    const GpuUsageByRank& gpus) const;
  void watch_idleness();
  Result<SpawnRequest> prepare_command(const wire::ExecRequest& request);
  IdleWatch::Pause find_pause() const;
  void tell_controller(wire::Sample sample) const;

  Loop& loop_;
  const JobMap& map_;
  Ranks& ranks_;
  const OutputCollector& output_;
  Host host_;
  Tracer tracer_;
  CrashWatch crashes_;
  std::list<std::optional<StackSampling>> samplings_;
  SampleTree tree_;
  Timer tree_timer_;
  // One timer for each sample of usage that is waiting for its second reading.
  std::list<std::optional<Timer>> usage_timers_;
  GpuReader gpus_;
  ExecSessions commands_;
  std::optional<GpuUsageWatch> gpu_watch_;
  std::optional<ProgressFile> progress_file_;
  std::optional<IdleWatch> idle_watch_;
  std::optional<BusyThreadWatch> thread_watch_;
  std::optional<WireupWatch> wireup_watch_;
  bool is_held_;
  // The job has been sent a signal that suspends it, and no SIGCONT since.
  bool is_suspended_ = false;
};

}  // namespace rankd
