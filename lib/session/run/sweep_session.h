#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "lib/session/attempt/job_attempt.h"
#include "lib/session/run/preload_job.h"
#include "lib/session/run/session.h"
#include "lib/session/run/sweep_display.h"
#include "lib/session/run/task_queue.h"
#include "lib/session/sweep/attempt_log.h"
#include "lib/session/sweep/sweep_journal.h"
#include "lib/session/sweep/sweep_report.h"

namespace rankd {

// Runs a sweep's tasks, each as a job of its own, and decides rankrun's exit code. It owns the
// display and the running attempts. It keeps the TaskQueue's next task waiting in the controller's
// queue, and the controller starts that task when its cores are free. Use it only on the loop's
// thread.
class SweepSession final : public Session {
 public:
  SweepSession(const RunContext& context, PreparedSweep& sweep, TaskQueue queue,
               uint32_t most_at_once);

  void start() override;
  void give_up(const std::string& reason) override;
  int close() override;

 private:
  // One attempt at a task, from its submission until its output is written.
  struct Attempt {
    Attempt(SweepSession& session, AttemptPlan plan);

    uint32_t task;
    JobAttempt run;
    // The checksum of the task's program when the attempt started, for the journal.
    std::string program_sum;
    // The attempt has asked only for the hosts that had free slots.
    bool has_fewer_hosts = false;
    // The attempt was submitted while another of the sweep's was still waiting.
    bool is_ahead = false;
  };

  bool is_stopping() const { return outcome_.result.stop_reason() != v1::STOP_REASON_NONE; }
  void advance();
  size_t count_most_waiting() const;
  void prepare_attempt(TaskQueue::Turn turn);
  void start_attempt(TaskQueue::Turn turn);
  void handle_plan(const Attempt& attempt);
  void close_attempt(uint32_t task, v1::JobResult result);
  void conclude(Attempt& attempt, const v1::JobResult& result);
  bool retry(const Attempt& attempt, const v1::JobResult& result);
  void settle_task(const Attempt& attempt, const v1::JobResult& result);
  void record(const Attempt& attempt, const v1::JobResult& result, AttemptLog::End end);
  void tell_of_end(const Attempt& attempt, const v1::JobResult& result, std::string_view what_next);
  void show_progress();

  // Stops starting new tasks. The first call decides the exit code.
  void stop_starting(v1::StopReason reason, int exit_code, const std::string& message);
  void cancel_all(int signal);
  void handle_warning(int signal);
  void interrupt(int signal);
  void handle_write_failure(int error_number, const Error& error);
  void finish();
  void cut_short();
  std::string settle();
  std::string make_page() const;

  const RunContext context_;
  const Invocation& run_;
  PreparedSweep& work_;
  TaskQueue queue_;
  const uint32_t most_at_once_;
  SweepOutcome outcome_;
  SweepDisplay display_;
  JobAttempt::Shared shared_;
  std::optional<PreloadJob> preload_job_;
  // Only a sweep that writes a page has a log.
  std::optional<AttemptLog> log_;
  // The number of the sweep's first job, once there is one.
  JobId number_;

  std::map<uint32_t, std::unique_ptr<Attempt>> attempts_;
  // The worker is making the folder of the next attempt.
  bool is_preparing_ = false;
  // The tasks whose attempts are waiting for their plans.
  std::set<uint32_t> waiting_;
  // How many of the latest tasks in a row have ended at once.
  uint32_t quick_ends_ = 0;
  bool may_submit_ahead_ = queue_.is_plain() && !run_.sweep.fail_fast;
  // The number of attempts that are over, but whose output has not been written yet.
  size_t closing_ = 0;
  bool has_any_started_ = false;
  uint32_t ended_here_ = 0;
  std::unique_ptr<SessionTimer> progress_timer_;

  bool is_warned_ = false;
  bool has_lost_output_ = false;
  bool is_finishing_ = false;
  bool is_settled_ = false;
  std::unique_ptr<SessionTimer> last_chance_timer_;
  Worker folder_worker_;
};

}  // namespace rankd
