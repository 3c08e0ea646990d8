#include "client/rankrun/job_session.h"

#include <unistd.h>

#include <csignal>

#include "client/rankrun/retries.h"
#include "lib/job/window.h"
#include "lib/os/clock.h"
#include "lib/report/stack_text.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

constexpr std::chrono::milliseconds kProgressGap(500);
// A shorter wait for cores is common between jobs that follow each other.
constexpr std::chrono::seconds kQueueNoticeDelay(1);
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

}  // namespace

JobSession::Attempt::Attempt(JobSession& session, v1::JobSpec& spec)
    : job(session.context_.loop, session.context_.cluster.open_another(),
          {.on_event = std::bind_front(&JobSession::take_event, &session),
           .on_packet = std::bind_front(&JobSession::take_packet, &session),
           .on_left = std::bind_front(&JobSession::finish, &session),
           .on_overdue = std::bind_front(&JobEnding::cut_short, &session.ending_),
           .on_signal_sent = std::bind_front(&LauncherSignals::note_forwarded, &session.signals_),
           .is_writing = std::bind_front(&Display::is_writing, &session.display_),
           .say = std::bind_front(&Display::say, &session.display_)}),
      debuggers(session.context_.loop, spec, job, session.context_.verbose,
                std::bind_front(&Display::say, &session.display_)),
      streams(session.context_.loop, job.link(), &session.input_,
              {.on_output =
                   [this, &session](std::string_view batch, Task on_written) {
                     debuggers.tools().copy_output(batch);
                     session.display_.write_output(std::string(batch), std::move(on_written));
                   },
               .on_input_end =
                   [this, &session] {
                     if (job.record().size() > 1) session.display_.set_prompting_ranks({});
                   }}) {}

JobSession::JobSession(const RunContext& context)
    : context_(context),
      run_(context.run),
      display_(context.loop, run_, std::bind_front(&JobSession::take_write_failure, this)),
      input_(context.loop),
      ending_(context, display_),
      signals_(context.loop, !run_.spec.placement().grant().empty(), context.slurm_signals,
               {.forward = [this](int signal) { attempt_->job.signal(signal); },
                .interrupt =
                    [this](int signal) {
                      call_off_retry();
                      attempt_->job.interrupt(signal);
                    }}),
      progress_timer_(context.loop, [this] { check_progress(); }),
      queue_timer_(context.loop, [this] { display_.say(queue_notice_); }) {}

int JobSession::run() {
  context_.verbose.say_through([this](const std::string& message) { display_.say(message); });
  progress_timer_.repeat(kProgressGap);
  start_attempt(run_.spec);
  context_.loop.run();
  attempt_->debuggers.tools().finish(ending_.exit_code());
  return ending_.exit_code();
}

void JobSession::give_up(const std::string& reason) {
  call_off_retry();
  attempt_->job.give_up(reason);
}

void JobSession::start_attempt(v1::JobSpec spec) {
  auto next = std::make_unique<Attempt>(*this, spec);
  if (attempt_) next->job.follow(job());
  attempt_ = std::move(next);
  attempt_->job.submit(std::move(spec), context_.parent, context_.run.allocation);
}

void JobSession::take_packet(const PacketView& packet) {
  if (!packet.segment().preload()) {
    attempt_->streams.take_packet(packet);
  } else if (attempt_->preload) {
    attempt_->preload->take_packet(packet);
  }
}

void JobSession::take_event(const v1::JobEvent& event) {
  if (context_.verbose.enabled()) log_stage(event);
  if (event.has_waiting()) {
    queue_notice_ = fmt::format("job {} is waiting: {}", event.job(), event.waiting().reason());
    queue_timer_.start_unless_running(kQueueNoticeDelay);
  } else if (event.has_warning()) {
    display_.say(event.warning());
  } else if (event.has_planned()) {
    take_plan();
  } else if (event.has_progress()) {
    take_progress(event.progress());
  } else if (event.has_stacks()) {
    display_.write_text(describe_recorded_stacks(job(), "rankrun"));
  } else if (event.has_ended()) {
    finish(*job().result());
  }
  attempt_->debuggers.review();
}

void JobSession::take_plan() {
  queue_timer_.stop();
  for (const std::string& notice : job().plan().notices()) display_.say(notice);
  if (run_.display_map) {
    write_map(job(), context_.topology_of,
              [this](std::string_view text) { display_.write_text(std::string(text)); });
  }
  display_.set_layout(job());
  // A single rank has no others whose lines could tear its own, or be held up by them.
  const std::string& readers = run_.spec.streams().stdin_ranks();
  if (job().size() == 1 || (!readers.empty() && input_may_answer())) {
    display_.set_prompting_ranks(
        parse_rank_selection(job().size() == 1 ? "0" : readers, job().size()).value_or(RankSet()));
  }
  attempt_->streams.open(job());
  if (run_.spec.has_preload())
    attempt_->preload.emplace(context_.loop, attempt_->job, run_.preload_files);
  if (run_.spec.streams().has_pty()) lend_terminal();
}

void JobSession::take_progress(const v1::JobEvent::NodeProgress& progress) {
  if (progress.done()) {
    attempt_->streams.close_node(progress.node());
    if (!progress.output_loss().empty()) {
      RankSet ranks;
      for (const uint32_t rank : job().plan().nodes(static_cast<int>(progress.node())).ranks())
        ranks.insert(Rank(rank));
      display_.end_lines(std::move(ranks));
    }
  }
  if (job().has_ended(Rank(0))) take_terminal_back();
  if (run_.report_bindings) show_bindings();
}

void JobSession::finish(v1::JobResult result) {
  queue_timer_.stop();
  take_terminal_back();
  awaits_retry_ = job().spec().attempt() < run_.retries && may_be_retried(attempt_->job);
  if (awaits_retry_) {
    display_.drain([this] { context_.loop.post([this] { retry(); }); });
  } else {
    ending_.begin(job(), std::move(result));
  }
}

void JobSession::retry() {
  if (!std::exchange(awaits_retry_, false)) return;
  write_exit_report(job(), run_.exit_report, "rankrun",
                    [this](std::string_view text) { display_.write_text(std::string(text)); });
  display_.say(fmt::format("running the job again; this is retry {} of {}",
                           job().spec().attempt() + 1, run_.retries));
  attempt_->debuggers.tools().withdraw(job().result()->exit_code());
  input_.start_over();
  start_attempt(next_attempt(job().spec(), job()));
}

void JobSession::call_off_retry() {
  if (std::exchange(awaits_retry_, false)) ending_.begin(job(), *job().result());
}

void JobSession::lend_terminal() {
  const auto resize = [this] {
    attempt_->streams.resize_terminal(to_message(window_of(STDIN_FILENO)));
  };
  window_watch_.emplace(context_.loop, SIGWINCH, resize);
  // The job may have waited since the size was taken.
  resize();
  raw_terminal_.emplace();
  display_.set_raw_terminal(isatty(STDIN_FILENO) != 0);
}

void JobSession::take_terminal_back() {
  if (!raw_terminal_) return;
  window_watch_.reset();
  raw_terminal_.reset();
  display_.set_raw_terminal(false);
}

void JobSession::log_stage(const v1::JobEvent& event) {
  if (event.has_planned()) {
    const v1::JobSummary summary = job().summary();
    context_.verbose.end_stage(fmt::format("placing job {}, {} on {:.200},", summary.job(),
                                           counted(summary.size(), "rank"), summary.hosts()));
  }
  if (!event.progress().started().empty() && job().all_started())
    context_.verbose.end_stage("starting the ranks");
  if (!event.progress().ended().empty() && job().ended_ranks() == job().size())
    context_.verbose.end_stage("running");
  if (event.has_ended()) context_.verbose.end_stage("cleaning up");
}

// In rank order, as far as ranks have been heard of.
void JobSession::show_bindings() {
  std::string text;
  for (Rank rank(attempt_->ranks_shown); rank.value < job().size();
       attempt_->ranks_shown = ++rank.value) {
    if (!job().has_started(rank) && !job().has_ended(rank)) break;
    if (job().has_started(rank)) text += describe_binding(job(), rank, context_.topology_of);
  }
  if (!text.empty()) display_.write_text(std::move(text));
}

void JobSession::check_progress() {
  if (attempt_->job.is_over() || !attempt_->job.is_attached() || attempt_->debuggers.are_at_work())
    return;
  const int64_t now_ns = monotonic_ns();
  const std::string wait = job().state() == v1::JOB_STATE_RUNNING ? describe_wait(job()) : "";
  if (std::exchange(wait_, wait) != wait) wait_since_ns_ = now_ns;
  if (!wait.empty() && now_ns - wait_since_ns_ > (is_starting(job()) ? kSlowStart : kSlowFence)) {
    display_.say(wait);
    wait_since_ns_ = kNever;
  }
}

void JobSession::take_write_failure(int error_number, const Error& error) {
  if (error_number == EPIPE) {
    ending_.note_reader_gone();
    if (!attempt_->job.is_being_stopped()) attempt_->job.cancel(SIGPIPE, false);
  } else if (ending_.note_write_failure(error.message)) {
    attempt_->job.fail(error.message);
  }
  call_off_retry();
}

}  // namespace rankd
