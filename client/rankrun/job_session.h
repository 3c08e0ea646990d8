#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <string>

#include "client/rankrun/debuggers.h"
#include "client/rankrun/job_ending.h"
#include "client/rankrun/job_streams.h"
#include "client/rankrun/verbose_log.h"
#include "client/rankrun/wait_limits.h"
#include "lib/cluster/slurm_signals.h"
#include "lib/report/placement_text.h"

namespace rankd {

// One attached job, from its submission to rankrun's exit code. It follows the job's events, passes
// signals on, and rides out the loss of a daemon by asking again from where it was.
//
// Its threads may be blocked on our input or output, so the process must exit without destroying
// it.
class JobSession {
 public:
  JobSession(Loop& loop, JobLink& link, const Invocation& run, wire::RunRequest request,
             TopologyLookup topology_of, VerboseLog& verbose);

  // Before run().
  void take_signals_from(SlurmSignals& slurm);
  int run();
  // Ends the session, for a cluster that will never come back.
  void give_up(const std::string& reason);

 private:
  void attach();
  void take_reply(const wire::Reply& reply);
  void take_event(const v1::JobEvent& event);
  void take_outage(const Error& error, bool refused);
  void log_stage(const v1::JobEvent& event);
  void show_bindings();
  void check_limits();
  void check_progress();

  void ask(wire::Request request);
  void watch_signals();
  void take_signal(int signal);
  void act_on(int signal);
  void forward(int signal);
  void suspend();
  void interrupt(int signal);
  void escalate();
  void cancel(int signal, bool force);
  void take_write_failure(int error_number, const Error& error);

  void leave(v1::StopReason reason, int exit_code, const std::string& message);
  void leave_on_signal();
  bool finishing() const { return ending_.has_begun(); }

  Loop& loop_;
  JobLink& link_;
  const Invocation& run_;
  wire::RunRequest request_;
  TopologyLookup topology_of_;
  VerboseLog& verbose_;
  JobRecord job_;
  Display display_;
  Debuggers debuggers_;
  JobStreams streams_;
  JobEnding ending_;
  std::deque<SignalWatch> signals_;

  bool attached_ = false;
  // The controller may have the job.
  bool submitted_ = false;
  WaitLimits limits_;
  // Why we are without the controller, when we are.
  std::string outage_;
  bool outage_told_ = false;
  Timer retry_timer_;
  // Signals that wait for the controller, and the last order to stop, which is safe to repeat.
  std::deque<wire::Request> unsent_;
  std::optional<wire::Request> stop_request_;

  // Inside an allocation, the signals that schedulers send wait here for a moment.
  std::set<int> held_signals_;
  Timer held_timer_;

  int interrupts_ = 0;
  int interrupt_signal_ = 0;
  Timer escalation_timer_;
  Timer suspend_timer_;
  bool suspending_ = false;

  uint32_t ranks_shown_ = 0;
  std::string wait_;
  int64_t wait_since_ns_ = 0;
  Timer progress_timer_;
};

}  // namespace rankd
