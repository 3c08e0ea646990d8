#include "client/rankrun/job_session.h"

#include <unistd.h>

#include <csignal>

#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/job/events.h"
#include "lib/job/exit_status.h"
#include "lib/job/refusal.h"
#include "lib/os/clock.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kRetryGap(100);
// One signal from a scheduler may come to us in two ways, and go straight to some ranks as well.
// In this time the copies meet here, and the shepherds see what their ranks have had.
constexpr milliseconds kSignalHold(250);
// A short outage, such as a restart, goes unmentioned.
constexpr int64_t kQuietOutage = 3 * kSecond;
constexpr const char* kNoAnswer = "the cluster does not answer";
// The least that a reader gets, after a signal, to take the rest of the output.
constexpr milliseconds kReaderTime(1000);
constexpr int64_t kSlowStart = 3 * kSecond;
// Ranks often wait in MPI_Finalize for one that is still writing results.
constexpr int64_t kSlowFence = 30 * kSecond;

bool is_starting(const JobRecord& job) {
  for (int index = 0; index < job.plan().nodes_size(); ++index) {
    const std::vector<RankSet>& phases = job.node(index).phases;
    if (phases.empty() || !phases[v1::PHASE_UNCONNECTED].empty()) return true;
  }
  return false;
}

std::string describe_unfinished_nodes(const JobRecord& job) {
  std::vector<uint32_t> nodes;
  for (uint32_t node = 0; std::cmp_less(node, job.plan().nodes_size()); ++node) {
    if (!job.node(node).done) nodes.push_back(node);
  }
  return nodes.empty() ? "a job that it spawned has not ended"
                       : "it has not ended on " + name_hosts(job, nodes);
}

}  // namespace

JobSession::JobSession(Loop& loop, JobLink& link, const Invocation& run, wire::RunRequest request,
                       TopologyLookup topology_of, VerboseLog& verbose)
    : loop_(loop),
      link_(link),
      run_(run),
      request_(std::move(request)),
      topology_of_(std::move(topology_of)),
      verbose_(verbose),
      display_(loop, run, std::bind_front(&JobSession::take_write_failure, this)),
      debuggers_(loop, *request_.mutable_submit()->mutable_spec(), job_, verbose,
                 {.signal_ranks = std::bind_front(&JobSession::forward, this),
                  .say = [this](const std::string& message) { display_.say(message); }}),
      streams_(loop, link, display_, debuggers_.tools()),
      ending_(loop, run, job_, display_),
      limits_(run.spec.ending(), monotonic_ns()),
      outage_(kNoAnswer),
      retry_timer_(loop, [this] { attach(); }),
      held_timer_(loop,
                  [this] {
                    for (const int signal : std::exchange(held_signals_, {})) act_on(signal);
                  }),
      escalation_timer_(loop, [this] { escalate(); }),
      suspend_timer_(loop, [this] { suspend(); }),
      progress_timer_(loop, [this] {
        check_limits();
        check_progress();
      }) {}

int JobSession::run() {
  link_.listen({.on_reply = [this](const wire::Reply& reply) { take_reply(reply); },
                .on_packet =
                    [this](const PacketView& packet) {
                      if (!finishing()) streams_.take_packet(packet);
                    },
                .on_lost = [this](const Error& error) { take_outage(error, false); }});
  verbose_.say_through([this](const std::string& message) { display_.say(message); });
  watch_signals();
  progress_timer_.repeat(milliseconds(WaitLimits::kLookGap / kMillisecond));
  attach();
  loop_.run();
  debuggers_.tools().finish(ending_.exit_code());
  return ending_.exit_code();
}

void JobSession::give_up(const std::string& reason) {
  leave(v1::STOP_REASON_RUNTIME_ERROR, kExitRuntime, reason);
}

void JobSession::attach() {
  wire::Request request;
  *request.mutable_run() = request_;
  request.mutable_run()->set_offset(job_.event_count());
  link_.send(std::move(request));
}

void JobSession::take_reply(const wire::Reply& reply) {
  if (finishing()) return;
  const bool is_outage = error_of(reply.refusal()).kind == ErrorKind::kUnavailable;
  if (!is_outage && (attached_ || reply.has_attached())) {
    limits_.note_answer(monotonic_ns());
    outage_ = kNoAnswer;
    if (std::exchange(outage_told_, false)) display_.say("the cluster is back");
  }
  if (reply.has_attached()) {
    attached_ = submitted_ = true;
    debuggers_.set_name_space(reply.attached().name_space());
    retry_timer_.stop();
    for (wire::Request& request : std::exchange(unsent_, {})) link_.send(std::move(request));
    if (stop_request_) link_.send(*stop_request_);
  } else if (reply.has_events()) {
    for (const v1::JobEvent& event : events_of(reply)) {
      if (event.offset() == job_.event_count()) take_event(event);
    }
  } else if (reply.has_refusal()) {
    const Error error = error_of(reply.refusal());
    if (is_outage) {
      take_outage(error, true);
    } else if (!attached_) {
      give_up(error.message);
    }
  }
  if (suspending_ && (reply.has_signal_job() || reply.has_refusal())) suspend();
}

void JobSession::take_outage(const Error& error, bool refused) {
  if (finishing()) return;
  // A first refusal is final. If the job was taken after all, our exit ends it.
  if (refused && !submitted_) {
    give_up(error.message);
    return;
  }
  submitted_ = true;
  attached_ = false;
  limits_.await_answer(monotonic_ns());
  outage_ = error.message;
  retry_timer_.start_unless_running(kRetryGap);
}

void JobSession::take_event(const v1::JobEvent& event) {
  job_.apply(event);
  if (verbose_.enabled()) log_stage(event);
  if (event.has_waiting()) {
    display_.say(fmt::format("job {} is waiting: {}", event.job(), event.waiting().reason()));
  } else if (event.has_warning()) {
    display_.say(event.warning());
  } else if (event.has_planned()) {
    limits_.note_launch(monotonic_ns());
    for (const std::string& notice : job_.plan().notices()) display_.say(notice);
    if (run_.display_map) {
      write_map(job_, topology_of_,
                [this](std::string_view text) { display_.write_text(std::string(text)); });
    }
    display_.set_layout(job_);
    streams_.open(job_);
  } else if (event.has_progress()) {
    if (event.progress().done()) streams_.close_node(job_, event.progress().node());
    if (run_.report_bindings) show_bindings();
  } else if (event.has_ended()) {
    retry_timer_.stop();
    ending_.begin();
  }
  debuggers_.review();
}

void JobSession::log_stage(const v1::JobEvent& event) {
  if (event.has_planned()) {
    const v1::JobSummary job = job_.summary();
    verbose_.end_stage(fmt::format("placing job {}, {} on {:.200},", job.job(),
                                   counted(job.size(), "rank"), job.hosts()));
  }
  if (!event.progress().started().empty() && job_.all_started())
    verbose_.end_stage("starting the ranks");
  if (!event.progress().ended().empty() && job_.ended_ranks() == job_.size())
    verbose_.end_stage("running");
  if (event.has_ended()) verbose_.end_stage("cleaning up");
}

// In rank order, as far as ranks have been heard of.
void JobSession::show_bindings() {
  std::string text;
  for (Rank rank(ranks_shown_); rank.value < job_.size(); ranks_shown_ = ++rank.value) {
    if (!job_.has_started(rank) && !job_.has_ended(rank)) break;
    if (job_.has_started(rank)) text += describe_binding(job_, rank, topology_of_);
  }
  if (!text.empty()) display_.write_text(std::move(text));
}

void JobSession::check_limits() {
  if (finishing()) return;
  const int64_t now_ns = monotonic_ns();
  limits_.look(now_ns);
  if (display_.is_writing() && job_.ended_ranks() == job_.size()) {
    limits_.allow(WaitLimits::kMargin, now_ns);
  }
  if (limits_.is_overdue()) {
    const v1::Ending& ending = run_.spec.ending();
    leave(v1::STOP_REASON_TIMEOUT, code_of_timeout(ending.failure_codes()),
          fmt::format("the job reached its time limit of {:g} s, and {}",
                      static_cast<double>(ending.timeout_ms()) / 1000,
                      attached_ && job_.first_stop() ? describe_unfinished_nodes(job_) : outage_));
  } else if (limits_.is_cluster_lost(job_.event_count() > 0)) {
    // The request may have arrived, and only its answer not.
    const char* fate = job_.event_count() > 0 ? "" : ". If the job has started, it will be killed";
    give_up(
        fmt::format("{}; gave up after {} s{}", outage_, limits_.unanswered_ns() / kSecond, fate));
  } else if (limits_.unanswered_ns() > kQuietOutage && !std::exchange(outage_told_, true)) {
    display_.say(outage_ + "; still trying");
  } else if (limits_.wants_probe() && job_.event_count() > 0) {
    wire::Request probe;
    probe.mutable_get_job()->set_job(job_.id().value);
    link_.send(std::move(probe));
    limits_.await_answer(now_ns);
  }
}

void JobSession::check_progress() {
  if (finishing() || !attached_ || debuggers_.are_at_work()) return;
  const int64_t now_ns = monotonic_ns();
  const std::string wait = job_.state() == v1::JOB_STATE_RUNNING ? describe_wait(job_) : "";
  if (std::exchange(wait_, wait) != wait) wait_since_ns_ = now_ns;
  if (!wait.empty() && now_ns - wait_since_ns_ > (is_starting(job_) ? kSlowStart : kSlowFence)) {
    display_.say(wait);
    wait_since_ns_ = kNever;
  }
}

void JobSession::watch_signals() {
  const auto is_ignored = [](int signal) {
    struct sigaction action{};
    return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
  };
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGCONT}) {
    // As under nohup.
    if (signal == SIGHUP && is_ignored(signal)) continue;
    signals_.emplace_back(loop_, signal, [this, signal] { take_signal(signal); });
  }
  // We stop once the ranks have been told to, or when the cluster takes too long.
  signals_.emplace_back(loop_, SIGTSTP, [this] {
    suspending_ = true;
    suspend_timer_.start(milliseconds(1000));
    forward(SIGTSTP);
  });
}

void JobSession::take_signals_from(SlurmSignals& slurm) {
  slurm.listen([this](int signal) {
    // A second SIGINT would mean that the user insists.
    if (signal != SIGINT || interrupts_ == 0) take_signal(signal);
  });
}

void JobSession::take_signal(int signal) {
  const bool in_allocation = !run_.spec.placement().grant().empty();
  if (in_allocation && (signal == SIGTERM || signal == SIGUSR1 || signal == SIGUSR2)) {
    held_signals_.insert(signal);
    held_timer_.start_unless_running(kSignalHold);
  } else {
    act_on(signal);
  }
}

void JobSession::act_on(int signal) {
  if (signal == SIGUSR1 || signal == SIGUSR2 || signal == SIGCONT) {
    forward(signal);
  } else {
    interrupt(signal);
  }
}

void JobSession::forward(int signal) {
  if (signal == SIGCONT) suspending_ = false;
  if (!job_.planned() || finishing()) return;
  wire::Request request;
  request.mutable_signal_job()->set_job(job_.id().value);
  request.mutable_signal_job()->set_signal(signal);
  if (attached_) {
    link_.send(std::move(request));
  } else if (unsent_.size() < 16) {
    unsent_.push_back(std::move(request));
  }
}

void JobSession::suspend() {
  if (std::exchange(suspending_, false)) raise(SIGSTOP);
}

void JobSession::interrupt(int signal) {
  if (interrupts_++ == 0) interrupt_signal_ = signal;
  // Schedulers and `timeout` send SIGTERM to a process and to its group: that is not impatience.
  const bool insists = interrupts_ > 1 && signal == SIGINT;
  if (finishing() && insists) {
    ending_.cut_short(interrupt_signal_);
  } else if (finishing()) {
    const milliseconds grace(grace_ms(run_.spec.ending()));
    escalation_timer_.start_unless_running(std::max(grace, kReaderTime));
  } else if (job_.event_count() == 0 || (insists && (!attached_ || interrupts_ > 2))) {
    leave_on_signal();
  } else if (interrupts_ == 1 || insists) {
    cancel(interrupt_signal_, insists);
  }
}

// The grace period is over, so what holds things up is a stalled reader or an absent cluster.
void JobSession::escalate() {
  if (finishing()) {
    ending_.cut_short(interrupt_signal_);
  } else if (attached_ && limits_.unanswered_ns() < WaitLimits::kMargin) {
    cancel(interrupt_signal_, true);
    limits_.await_answer(monotonic_ns());
  } else {
    leave_on_signal();
  }
}

void JobSession::cancel(int signal, bool force) {
  wire::Request request;
  v1::CancelJobRequest& cancel = *request.mutable_cancel_job();
  cancel.set_job(job_.id().value);
  cancel.set_signal(signal);
  cancel.set_force(force);
  ask(std::move(request));
  if (interrupts_ == 0) return;
  const auto grace = milliseconds(force ? 0 : grace_ms(run_.spec.ending()));
  escalation_timer_.start(grace + kReaderTime);
}

void JobSession::ask(wire::Request request) {
  if (attached_ && !finishing()) link_.send(request);
  stop_request_ = std::move(request);
}

void JobSession::take_write_failure(int error_number, const Error& error) {
  if (error_number == EPIPE) {
    ending_.note_reader_gone();
    if (!stop_request_) cancel(SIGPIPE, false);
    return;
  }
  if (!ending_.note_write_failure(error.message)) return;
  wire::Request request;
  request.mutable_fail()->set_job(job_.id().value);
  request.mutable_fail()->set_message(to_valid_utf8(error.message));
  ask(std::move(request));
}

// Leaving kills the job, at the latest when the cluster is back.
void JobSession::leave(v1::StopReason reason, int exit_code, const std::string& message) {
  if (finishing()) return;
  retry_timer_.stop();
  v1::JobResult result;
  result.set_stop_reason(reason);
  result.set_exit_code(exit_code);
  result.set_message(message);
  ending_.begin_early(std::move(result));
}

void JobSession::leave_on_signal() {
  constexpr milliseconds kLastWords(250);
  escalation_timer_.start(kLastWords);
  leave(v1::STOP_REASON_CANCELLED, kExitSignalBase + interrupt_signal_, "");
}

}  // namespace rankd
