#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "lib/base/os/terminal.h"
#include "lib/session/attempt/job_attempt.h"
#include "lib/session/debuggers/debuggers.h"
#include "lib/session/run/job_ending.h"
#include "lib/session/run/session.h"

namespace rankd {

// Runs one attached job, from its submission to rankrun's exit code. It owns the display, the input
// and the current attempt, and passes signals on. With --retries, a job that fails is followed by
// another. Use it only on the loop's thread.
class JobSession final : public Session {
 public:
  explicit JobSession(const RunContext& context);

  void start() override;
  void give_up(const std::string& reason) override;
  int close() override;

 private:
  // The objects that live as long as one attempt.
  struct Attempt {
    // `spec` is a copy of the plan's, to which the debuggers may add a hold.
    Attempt(JobSession& session, AttemptPlan plan, v1::JobSpec& spec);

    JobAttempt::Shared shared;
    JobAttempt run;
    Debuggers debuggers;
  };

  // An attempt has failed, and the next one starts once its output is written.
  struct PendingRetry {
    v1::JobResult failure;
    AttemptPlan next;
  };

  void start_attempt(AttemptPlan plan);
  AttachedJob& attached() { return attempt_->run.job(); }
  const JobRecord& job() const { return attempt_->run.record(); }
  void handle_event(const v1::JobEvent& event);
  void handle_plan();
  void finish(v1::JobResult result);
  void retry();
  void call_off_retry();
  void forward(int signal);
  void interrupt(int signal);
  void log_stage(const v1::JobEvent& event);
  void handle_write_failure(int error_number, const Error& error);
  void lend_terminal();
  void restore_terminal();

  const RunContext context_;
  const Invocation& run_;
  JobDisplay display_;
  StandardInput input_;
  JobEnding ending_;
  std::unique_ptr<Attempt> attempt_;
  std::optional<PendingRetry> pending_retry_;
  // These are set while rank 0 has rankrun's terminal.
  std::optional<RawTerminal> raw_terminal_;
  std::optional<SignalWatch> window_watch_;
};

}  // namespace rankd
