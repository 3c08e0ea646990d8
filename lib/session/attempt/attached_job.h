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

// The launcher's side of its conversation with the controller about one job that is not detached.
// An AttachedJob owns the link and the JobRecord. It submits the job, follows its events, and
// forwards signals and stops. If a daemon is lost, it attaches again from the last event.
//
// Use it only on the loop's thread. Destroying it kills the job, and must not be done from one of
// its callbacks.
class AttachedJob {
 public:
  struct Callbacks {
    // Called after the event has been applied to the record.
    std::function<void(const v1::JobEvent&)> on_event;
    std::function<void(const PacketView&)> on_packet;
    // Called if the job is refused, or if rankrun gives up waiting for its end; the cluster then
    // kills the job. The result says why. A normal end comes only as an event.
    std::function<void(v1::JobResult)> on_left;
    // Called after an interrupt, when the job is over and the time for writing its output has run
    // out.
    std::function<void(int signal)> on_overdue;
    // The controller has answered a signal().
    std::function<void()> on_signal_sent;
    // Whether rankrun still has output to write, because the reader of that output is slow.
    std::function<bool()> is_writing;
    // Called with a description when an outage has lasted for a while, and with an empty string
    // when the cluster is back.
    std::function<void(const std::string& outage)> on_contact;
  };

  AttachedJob(SessionClock& clock, std::unique_ptr<JobLink> link, Callbacks callbacks);

  // `parent` is the job that rankrun is a rank of, or 0.
  void submit(v1::JobSpec spec, uint64_t parent, uint64_t allocation);
  // Call this before submit() if the cluster has accepted an earlier job of this rankrun. A cluster
  // that does not answer is then treated as an outage to wait through.
  void continue_run() { submitted_ = continues_run_ = true; }
  // Call this before submit() if this job is a retry of the job `failed`, which the record then
  // lists as an earlier attempt.
  void follow(const JobRecord& failed) { job_.follow(failed); }

  void add_last_words(JobId job, Rank rank, JobRecord::LastWords words) {
    if (!is_over()) job_.add_last_words(job, rank, std::move(words));
  }

  JobLink& link() { return *link_; }
  const JobRecord& record() const { return job_; }
  // The job's PMIx namespace. Empty until the controller has accepted the job.
  const std::string& name_space() const { return name_space_; }
  // Whether the controller has accepted the job on the present connection.
  bool is_attached() const { return attached_; }
  // Whether the job has ended, or rankrun has stopped waiting for it. The record no longer changes.
  bool is_over() const { return over_; }
  // Whether rankrun has asked for the job to be stopped.
  bool is_being_stopped() const { return stop_request_.has_value() || interrupts_ > 0; }

  // Says that files which the ranks have written are still arriving, which postpones the limits on
  // waiting for the job's end.
  void note_transfer();
  void signal(int number);
  // Stops the job because rankrun has received a signal. Each further SIGINT shortens the wait.
  void interrupt(int signal);
  // Asks the controller to stop the job, by sending the ranks `signal`.
  void cancel(int signal, bool force);
  // Stops the job because rankrun cannot go on with it.
  void fail(const std::string& message);
  // Stops waiting for the job, because its cluster will never come back.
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
  // The controller may have the job, so a connection that fails is an outage and no final error.
  bool submitted_ = false;
  bool continues_run_ = false;
  bool over_ = false;
  WaitLimits limits_;
  std::unique_ptr<SessionTimer> limit_timer_;
  // During an outage, why the controller cannot be reached.
  std::string outage_;
  bool outage_told_ = false;
  std::unique_ptr<SessionTimer> retry_timer_;
  // The signals that the controller has not confirmed, and how many of them have been sent since
  // the last outage. They are safe to send again, as is `stop_request_`.
  std::deque<v1::SignalJobRequest> signals_;
  size_t signals_sent_ = 0;
  std::optional<wire::Request> stop_request_;

  int interrupts_ = 0;
  int interrupt_signal_ = 0;
  std::unique_ptr<SessionTimer> escalation_timer_;
  int64_t last_transfer_ns_ = 0;
};

}  // namespace rankd
