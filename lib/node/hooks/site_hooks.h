#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "lib/node/hooks/hook_process.h"
#include "lib/node/supervise/job_hooks.h"
#include "rankd/wire/records.pb.h"

namespace rankd {

// Runs a node's prolog, epilog and health check. A job has a file in rankd's state folder from
// before its prolog until after its epilog, so a daemon that restarts in between still runs the
// epilog.
class SiteHooks : public JobHooks {
 public:
  // `on_fault` gets the reason for which the node must be drained.
  SiteHooks(Loop& loop, const NodeConfig& config, std::function<void(const std::string&)> on_fault);

  bool runs_for_jobs() const {
    return !config_.prolog.path.empty() || !config_.epilog.path.empty();
  }

  bool checks_health() const { return !config_.health_check.path.empty(); }

  // Kills the hooks of an earlier daemon, and starts the first health check. For each of that
  // daemon's jobs that is not in `adopted`, the epilog runs now, and no prolog starts until those
  // have ended. If there is a health check, `on_checked` follows its first run, after `on_fault` if
  // it failed.
  Result<> start(const std::set<JobId>& adopted, Task on_checked);
  // Call this once the configuration has been reloaded. A hook that is running keeps its time
  // limit.
  void reconfigure();

  // These run the prolog and the epilog.
  void before(const wire::Launch& launch, std::function<void(Result<>)> on_done) override;
  void after(JobId job, Task on_done) override;

 private:
  struct Job {
    wire::HookRecord record;
    std::unique_ptr<HookProcess> process;
  };
  struct WaitingProlog {
    wire::HookRecord record;
    std::function<void(Result<>)> on_done;
  };

  std::string path_of(JobId job) const;
  std::vector<std::string> variables_for(std::string_view hook) const;
  void start_prologs();
  void run(JobId id, const char* name, const HookConfig& hook,
           std::function<void(Result<>)> on_end);
  void run_epilog(JobId job, Task on_done);
  void check_health();

  Loop& loop_;
  const NodeConfig& config_;
  std::string folder_;
  std::function<void(const std::string&)> on_fault_;
  // Each of these has a file in `folder_`, so that its epilog runs even after a restart.
  std::map<JobId, Job> jobs_;
  std::map<JobId, WaitingProlog> waiting_prologs_;
  size_t overdue_epilogs_ = 0;
  bool is_checking_ = false;
  std::optional<HookProcess> health_check_;
  Task on_checked_;
  Timer start_timer_;
  Timer health_timer_;
};

}  // namespace rankd
