#include "lib/session/attempt/attached_job.h"

#include <csignal>

#include "lib/base/core/text.h"
#include "lib/base/os/process.h"
#include "lib/model/job/events.h"
#include "lib/model/job/peer_versions.h"
#include "lib/model/job/refusal.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kRetryGap(100);
// A short outage, such as a restart, goes unmentioned.
constexpr int64_t kQuietOutage = 3 * kSecond;
constexpr const char* kNoAnswer = "the cluster does not answer";
// The least time that a reader gets, after a signal, to read the rest of the output.
constexpr milliseconds kReaderTime(1000);

std::string describe_unfinished_nodes(const JobRecord& job) {
  std::vector<uint32_t> nodes;
  for (uint32_t node = 0; std::cmp_less(node, job.plan().nodes_size()); ++node) {
    if (!job.node(node).done) nodes.push_back(node);
  }
  return nodes.empty() ? "a job that it spawned has not ended"
                       : "it has not ended on " + name_hosts(job, nodes);
}

}  // namespace

AttachedJob::AttachedJob(SessionClock& clock, std::unique_ptr<JobLink> link, Callbacks callbacks)
    : clock_(clock),
      link_(std::move(link)),
      callbacks_(std::move(callbacks)),
      limits_({}, 0),
      limit_timer_(clock.make_timer([this] { check_limits(); })),
      outage_(kNoAnswer),
      retry_timer_(clock.make_timer([this] { attach(); })),
      escalation_timer_(clock.make_timer([this] { escalate(); })) {}

void AttachedJob::submit(v1::JobSpec spec, uint64_t parent, uint64_t allocation) {
  request_.mutable_submit()->set_allocation(allocation);
  *request_.mutable_submit()->mutable_spec() = std::move(spec);
  request_.mutable_submit()->set_idempotency_key(random_hex(16));
  request_.set_parent(parent);
  limits_ = WaitLimits(ending(), clock_.now_ns(), request_.submit().spec().has_task());
  link_->listen({.on_reply = [this](const wire::Reply& reply) { handle_reply(reply); },
                 .on_packet =
                     [this](const PacketView& packet) {
                       if (!over_) callbacks_.on_packet(packet);
                     },
                 .on_lost = [this](const Error& error) { handle_outage(error, false); }});
  limit_timer_->repeat(milliseconds(WaitLimits::kCheckPeriod / kMillisecond));
  attach();
}

void AttachedJob::give_up(const std::string& reason) {
  leave(v1::STOP_REASON_RUNTIME_ERROR, kExitRuntime, reason);
}

void AttachedJob::attach() {
  wire::Request request;
  *request.mutable_run() = request_;
  request.mutable_run()->set_offset(job_.event_count());
  link_->send(std::move(request));
}

void AttachedJob::handle_reply(const wire::Reply& reply) {
  if (over_) return;
  const bool is_outage = error_of(reply.refusal()).kind == ErrorKind::kUnavailable;
  if (!is_outage && (attached_ || reply.has_attached())) {
    limits_.note_answer(clock_.now_ns());
    outage_ = kNoAnswer;
    if (std::exchange(outage_told_, false)) callbacks_.on_contact("");
  }
  if (reply.has_attached()) {
    handle_attachment(reply.attached());
  } else if (reply.has_events()) {
    for (const v1::JobEvent& event : events_of(reply)) {
      if (event.offset() == job_.event_count()) handle_event(event);
    }
  } else if (reply.has_refusal()) {
    const Error error = error_of(reply.refusal());
    if (is_outage) {
      handle_outage(error, true);
    } else if (!attached_) {
      give_up(error.message);
    }
  }
  if (reply.has_signal_job() && signals_sent_ > 0) {
    signals_.pop_front();
    --signals_sent_;
  }
  if (reply.has_signal_job() || reply.has_refusal()) callbacks_.on_signal_sent();
}

void AttachedJob::handle_attachment(const wire::Attached& attached) {
  attached_ = submitted_ = true;
  id_ = attached.job();
  name_space_ = attached.name_space();
  retry_timer_->stop();
  if (const Result<> fit = check_controller_version(attached, request_.submit().spec()); !fit) {
    give_up(fit.error().message);
    return;
  }
  send_signals();
  if (stop_request_) send_stop_request();
}

void AttachedJob::handle_outage(const Error& error, bool refused) {
  if (over_) return;
  // A refusal of the first submission is final. If the job was accepted after all, rankrun's exit
  // kills it.
  if (refused && !submitted_) {
    give_up(error.message);
    return;
  }
  submitted_ = true;
  attached_ = false;
  signals_sent_ = 0;
  limits_.await_answer(clock_.now_ns());
  outage_ = error.message;
  retry_timer_->start_unless_running(kRetryGap);
}

void AttachedJob::handle_event(const v1::JobEvent& event) {
  job_.apply(event);
  const int64_t now_ns = clock_.now_ns();
  const int64_t lateness_ns = limits_.note_event(event.time_ns(), now_ns);
  if (event.has_planned()) limits_.note_launch(now_ns - lateness_ns);
  if (event.has_ended()) {
    over_ = true;
    retry_timer_->stop();
  }
  callbacks_.on_event(event);
}

void AttachedJob::check_limits() {
  if (over_) return;
  const int64_t now_ns = clock_.now_ns();
  limits_.advance_to(now_ns);
  if (callbacks_.is_writing() && job_.ended_ranks() == job_.size()) {
    limits_.allow(WaitLimits::kMargin, now_ns);
  }
  if (limits_.is_overdue()) {
    leave(v1::STOP_REASON_TIMEOUT, code_of_timeout(ending().failure_codes()),
          fmt::format("the job reached its time limit of {:g} s, and {}",
                      static_cast<double>(ending().timeout_ms()) / 1000,
                      attached_ && job_.first_stop() ? describe_unfinished_nodes(job_) : outage_));
  } else if (limits_.is_cluster_lost(job_.event_count() > 0 || continues_run_)) {
    // The request may have arrived, or the job's wait may have ended, without our hearing of it.
    const char* fate = job_.planned() ? "" : ". If the job has started, it will be killed";
    give_up(
        fmt::format("{}; gave up after {} s{}", outage_, limits_.unanswered_ns() / kSecond, fate));
  } else if (limits_.unanswered_ns() > kQuietOutage && !std::exchange(outage_told_, true)) {
    callbacks_.on_contact(outage_);
  } else if (limits_.wants_probe() && job_.event_count() > 0) {
    wire::Request probe;
    probe.mutable_get_job()->set_job(job_.id().value);
    link_->send(std::move(probe));
    limits_.await_answer(now_ns);
  }
}

void AttachedJob::note_transfer() {
  last_transfer_ns_ = clock_.now_ns();
  limits_.allow(WaitLimits::kMargin, last_transfer_ns_);
}

void AttachedJob::signal(int number) {
  if (!job_.planned() || over_) return;
  v1::SignalJobRequest& request = signals_.emplace_back();
  request.set_job(job_.id().value);
  request.set_signal(number);
  request.set_idempotency_key(random_hex(8));
  if (attached_) send_signals();
}

void AttachedJob::send_signals() {
  while (signals_sent_ < signals_.size()) {
    wire::Request request;
    *request.mutable_signal_job() = signals_[signals_sent_++];
    link_->send(std::move(request));
  }
}

void AttachedJob::interrupt(int signal) {
  if (interrupts_++ == 0) interrupt_signal_ = signal;
  // Only a repeated SIGINT means that the user is impatient. Schedulers and `timeout` send SIGTERM
  // twice anyway, to the process and to its group.
  const bool insists = interrupts_ > 1 && signal == SIGINT;
  if (over_ && insists) {
    callbacks_.on_overdue(interrupt_signal_);
  } else if (over_) {
    const milliseconds grace(grace_ms(ending()));
    escalation_timer_->start_unless_running(std::max(grace, kReaderTime));
  } else if (job_.event_count() == 0 || (insists && (!attached_ || interrupts_ > 2))) {
    leave_on_signal();
  } else if (interrupts_ == 1 || insists) {
    cancel(interrupt_signal_, insists);
  }
}

// Runs when the grace period is over. By then only a stalled reader or an absent cluster can be
// holding up the end.
void AttachedJob::escalate() {
  if (over_) {
    callbacks_.on_overdue(interrupt_signal_);
  } else if (clock_.now_ns() - last_transfer_ns_ < WaitLimits::kMargin) {
    escalation_timer_->start(kReaderTime);
  } else if (attached_ && limits_.unanswered_ns() < WaitLimits::kMargin) {
    cancel(interrupt_signal_, true);
    limits_.await_answer(clock_.now_ns());
  } else {
    leave_on_signal();
  }
}

void AttachedJob::cancel(int signal, bool force) {
  wire::Request request;
  v1::CancelJobRequest& cancel = *request.mutable_cancel_job();
  cancel.set_signal(signal);
  cancel.set_force(force);
  ask(std::move(request));
  if (interrupts_ == 0) return;
  const auto grace = milliseconds(force ? 0 : grace_ms(ending()));
  escalation_timer_->start(grace + kReaderTime);
}

void AttachedJob::ask(wire::Request request) {
  stop_request_ = std::move(request);
  if (attached_ && !over_) send_stop_request();
}

// A stop can be requested before the controller has given the job its id, so the id is filled in
// here.
void AttachedJob::send_stop_request() {
  if (stop_request_->has_cancel_job()) stop_request_->mutable_cancel_job()->set_job(id_);
  if (stop_request_->has_fail()) stop_request_->mutable_fail()->set_job(id_);
  link_->send(*stop_request_);
}

void AttachedJob::fail(const std::string& message) {
  wire::Request request;
  request.mutable_fail()->set_message(to_valid_utf8(message));
  ask(std::move(request));
}

// Stops waiting for the job. The job is then killed, at the latest when the cluster is back.
void AttachedJob::leave(v1::StopReason reason, int exit_code, const std::string& message) {
  if (std::exchange(over_, true)) return;
  retry_timer_->stop();
  v1::JobResult result;
  result.set_stop_reason(reason);
  result.set_exit_code(exit_code);
  result.set_message(message);
  callbacks_.on_left(std::move(result));
}

void AttachedJob::leave_on_signal() {
  constexpr milliseconds kLastOutputTime(250);
  escalation_timer_->start(kLastOutputTime);
  leave(v1::STOP_REASON_CANCELLED, kExitSignalBase + interrupt_signal_, "");
}

}  // namespace rankd
