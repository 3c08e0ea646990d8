#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "lib/client/job_link.h"
#include "lib/model/job/job_record.h"
#include "lib/session/attempt/session_clock.h"
#include "lib/session/attempt/wait_limits.h"

namespace rankd {

// One job of which rankrun is the launcher, as the controller sees it. It submits the job, follows
// its events, passes signals and orders to stop on, and rides out the loss of a daemon by asking
// again from where it was. Destroying it kills the job. No callback may do that.
class AttachedJob {
 public:
  struct Callbacks {
    // After the record has taken the event.
    std::function<void(const v1::JobEvent&)> on_event;
    std::function<void(const PacketView&)> on_packet;
    // rankrun waits no longer for a job that has not ended, or was refused. The result says why.
    std::function<void(v1::JobResult)> on_left;
    // After an interrupt, the job is over and its output has had its time to be read.
    std::function<void(int signal)> on_overdue;
    // The controller has answered a signal().
    std::function<void()> on_signal_sent;
    // Whether some output waits for its reader.
    std::function<bool()> is_writing;
    // An outage has lasted, and the text says which. Empty when the cluster is back.
    std::function<void(const std::string& outage)> on_contact;
  };

  AttachedJob(SessionClock& clock, std::unique_ptr<JobLink> link, Callbacks callbacks);

  // `parent` is the job that rankrun is a rank of, or 0.
  void submit(v1::JobSpec spec, uint64_t parent, uint64_t allocation);
  // Before submit(): the cluster has taken an earlier job of this run, so if it does not answer
  // now, that is an outage to ride out.
  void continue_run() { submitted_ = continues_run_ = true; }
  // Before submit(): this job is the next attempt at that one.
  void follow(const JobRecord& failed) { job_.follow(failed); }

  JobLink& link() { return *link_; }
  const JobRecord& record() const { return job_; }
  // The job's PMIx namespace. Empty until the controller has accepted the job.
  const std::string& name_space() const { return name_space_; }
  bool is_attached() const { return attached_; }
  // It has ended or been left, so the record will not change any more.
  bool is_over() const { return over_; }
  // We have asked for it to be stopped.
  bool is_being_stopped() const { return stop_request_.has_value() || interrupts_ > 0; }

  // Files are still arriving from the job, which holds off the limits on its end.
  void note_transfer();
  void signal(int number);
  // Stops the job because of a signal to rankrun. Each further SIGINT is less patient.
  void interrupt(int signal);
  void cancel(int signal, bool force);
  // Stops the job because rankrun cannot go on with it.
  void fail(const std::string& message);
  // Leaves the job, for a cluster that will never come back.
  void give_up(const std::string& reason);

 private:
  void attach();
  void handle_reply(const wire::Reply& reply);
  void handle_attachment(const wire::Attached& attached);
  void handle_event(const v1::JobEvent& event);
  void handle_outage(const Error& error, bool refused);
  void check_limits();
  void ask(wire::Request request);
  void send_signals();
  void send_stop_request();
  void escalate();
  void leave(v1::StopReason reason, int exit_code, const std::string& message);
  void leave_on_signal();
  const v1::Ending& ending() const { return request_.submit().spec().ending(); }

  SessionClock& clock_;
  std::unique_ptr<JobLink> link_;
  Callbacks callbacks_;
  wire::RunRequest request_;
  JobRecord job_;
  uint64_t id_ = 0;
  std::string name_space_;

  bool attached_ = false;
  // The controller may have the job.
  bool submitted_ = false;
  bool continues_run_ = false;
  bool over_ = false;
  WaitLimits limits_;
  std::unique_ptr<SessionTimer> limit_timer_;
  // Why we are without the controller, when we are.
  std::string outage_;
  bool outage_told_ = false;
  std::unique_ptr<SessionTimer> retry_timer_;
  // The signals that the controller has not confirmed, and how many of them have been sent since
  // the last outage. Like the last order to stop, they are safe to repeat.
  std::deque<v1::SignalJobRequest> signals_;
  size_t signals_sent_ = 0;
  std::optional<wire::Request> stop_request_;

  int interrupts_ = 0;
  int interrupt_signal_ = 0;
  std::unique_ptr<SessionTimer> escalation_timer_;
  int64_t last_transfer_ns_ = 0;
};

}  // namespace rankd
