#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "lib/base/os/terminal.h"
#include "lib/session/attempt/job_attempt.h"
#include "lib/session/debuggers/debuggers.h"
#include "lib/session/run/job_ending.h"

namespace rankd {

// One attached job, from its submission to rankrun's exit code: what its user sees, types and
// signals. With --retries, a job that fails is followed by another.
//
// Its threads may be blocked on our input or output, so the process must exit without destroying
// it.
class JobSession {
 public:
  explicit JobSession(const RunContext& context);

  int run();
  // Ends the session, for a cluster that will never come back.
  void give_up(const std::string& reason);

 private:
  // What lasts as long as one job does.
  struct Attempt {
    Attempt(JobSession& session, v1::JobSpec& spec);

    JobAttempt::Shared shared;
    JobAttempt run;
    Debuggers debuggers;
  };

  void start_attempt(v1::JobSpec spec);
  AttachedJob& attached() { return attempt_->run.job(); }
  const JobRecord& job() const { return attempt_->run.record(); }
  void take_event(const v1::JobEvent& event);
  void take_plan();
  void take_progress(const v1::JobEvent::NodeProgress& progress);
  void finish(v1::JobResult result);
  void retry();
  void call_off_retry();
  void forward(int signal);
  void interrupt(int signal);
  void log_stage(const v1::JobEvent& event);
  void take_write_failure(int error_number, const Error& error);
  void lend_terminal();
  void take_terminal_back();

  const RunContext context_;
  const Invocation& run_;
  Display display_;
  StandardInput input_;
  JobEnding ending_;
  std::unique_ptr<Attempt> attempt_;
  // The result of an attempt that has failed, until its output is written and the next one starts.
  std::optional<v1::JobResult> before_retry_;
  // While rank 0 has our terminal.
  std::optional<RawTerminal> raw_terminal_;
  std::optional<SignalWatch> window_watch_;
};

}  // namespace rankd
