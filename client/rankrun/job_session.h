#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "client/rankrun/attached_job.h"
#include "client/rankrun/debuggers.h"
#include "client/rankrun/job_ending.h"
#include "client/rankrun/job_streams.h"
#include "client/rankrun/launcher_signals.h"
#include "client/rankrun/preload_sender.h"
#include "client/rankrun/run_context.h"
#include "lib/os/terminal.h"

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

    AttachedJob job;
    Debuggers debuggers;
    JobStreams streams;
    std::optional<PreloadSender> preload;
    uint32_t ranks_shown = 0;
  };

  void start_attempt(v1::JobSpec spec);
  void take_packet(const PacketView& packet);
  const JobRecord& job() const { return attempt_->job.record(); }
  void take_event(const v1::JobEvent& event);
  void take_plan();
  void take_progress(const v1::JobEvent::NodeProgress& progress);
  void finish(v1::JobResult result);
  void retry();
  void call_off_retry();
  void log_stage(const v1::JobEvent& event);
  void show_bindings();
  void check_progress();
  void take_write_failure(int error_number, const Error& error);
  void lend_terminal();
  void take_terminal_back();

  const RunContext context_;
  const Invocation& run_;
  Display display_;
  StandardInput input_;
  JobEnding ending_;
  LauncherSignals signals_;
  std::unique_ptr<Attempt> attempt_;
  // The attempt has failed, and the next starts once its output is written.
  bool awaits_retry_ = false;
  // While rank 0 has our terminal.
  std::optional<RawTerminal> raw_terminal_;
  std::optional<SignalWatch> window_watch_;

  std::string wait_;
  int64_t wait_since_ns_ = 0;
  Timer progress_timer_;
  std::string queue_notice_;
  Timer queue_timer_;
};

}  // namespace rankd
