#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "lib/base/sets/resources.h"
#include "lib/node/supervise/confinement.h"
#include "lib/node/supervise/host_claims.h"
#include "lib/node/supervise/job_hooks.h"
#include "lib/node/supervise/shepherd_process.h"

namespace rankd {

// Limits the shepherd's cgroup to the node's part of the plan. `confinement` is null on a node that
// has none.
Result<> confine_job(Confinement* confinement, const ShepherdProcess& shepherd,
                     const wire::Launch& launch);

// Does all that can fail before a job's first rank starts on this node, and undoes it for a job
// that is not launched after all. The steps are the prolog, a look at the disks, a shepherd that
// has passed PAM, and its cgroup's limits. Only its loop may call it, and no `on_done` is called
// from inside a call.
class JobPreparations {
 public:
  struct Parts {
    Loop& loop;
    HostClaims& claims;
    // These two may be null.
    JobHooks* hooks = nullptr;
    Confinement* confinement = nullptr;
    std::function<Result<>()> may_take_jobs;
    std::function<Readiness(const wire::Launch&)> check_disks;
    std::function<Result<std::unique_ptr<ShepherdProcess>>(const wire::Launch&)> obtain_shepherd;
    // Gets the reason for which the node must be drained, before the job's failure is told.
    std::function<void(const std::string&)> on_fault;
  };

  explicit JobPreparations(Parts parts) : parts_(std::move(parts)) {}
  JobPreparations(const JobPreparations&) = delete;

  void set_hooks(JobHooks* hooks) { parts_.hooks = hooks; }

  // From hold() until resume(), each preparation waits before its first step.
  void hold() { is_held_ = true; }
  void resume();
  bool is_held() const { return is_held_; }
  // Whether any preparation has started its shepherd.
  bool has_shepherds() const;

  // `launch` may be a preview. Whatever the result, take() or undo() must follow.
  void begin(const wire::Launch& launch, std::function<void(Result<>)> on_done);
  // Null unless the job is prepared, and its shepherd is still there.
  ShepherdProcess* ready_shepherd(JobId job) const;
  // Hands over a ready shepherd that has been launched. The caller must run the job's epilog.
  std::unique_ptr<ShepherdProcess> take(JobId job);
  // Ends the shepherd and then runs the epilog. Until the epilog has ended, the job's cores and
  // GPUs stay claimed, and no preparation for those resources or for the same job begins.
  void undo(JobId job, Task on_done = nullptr);

 private:
  enum class Stage { kWaiting, kWorking, kConcluded, kReady };

  struct Entry {
    // Tells this preparation from another of the same job.
    uint64_t serial = 0;
    wire::Launch launch;
    Resources held;
    Stage stage = Stage::kWaiting;
    bool has_hooks = false;
    std::unique_ptr<ShepherdProcess> shepherd;
    // How the shepherd has ended, if it has.
    std::optional<std::string> end;
    std::optional<Timer> limit;
    std::function<void(Result<>)> on_done;
    Task on_undone;
  };

  bool must_wait(JobId job, const Entry& entry) const;
  void start_waiting();
  void start(JobId job);
  void handle_prolog(JobId job, const Result<>& result);
  Readiness start_shepherd(JobId job);
  void handle_readiness(JobId job, Readiness readiness);
  void conclude(JobId job, Readiness readiness);
  void run_epilog(JobId job);
  void finish_undoing(JobId job);

  Parts parts_;
  bool is_held_ = false;
  uint64_t last_serial_ = 0;
  std::map<JobId, Entry> entries_;
  std::map<JobId, Entry> undoing_;
};

}  // namespace rankd
