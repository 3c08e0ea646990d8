#include "lib/session/run/job_session.h"

#include <unistd.h>

#include <csignal>

#include "lib/model/job/window.h"
#include "lib/report/wording.h"

namespace rankd {

JobSession::Attempt::Attempt(JobSession& session, v1::JobSpec& spec)
    : shared(std::bind_front(&Display::write_text, &session.display_)),
      run(session.context_, shared, &session.input_,
          {.on_event = std::bind_front(&JobSession::take_event, &session),
           .on_over = std::bind_front(&JobSession::finish, &session),
           .on_overdue = std::bind_front(&JobEnding::cut_short, &session.ending_),
           .is_writing = std::bind_front(&Display::is_writing, &session.display_),
           .streams = {.on_output =
                           [this, &session](std::string_view batch, Task on_written) {
                             debuggers.tools().copy_output(batch);
                             session.display_.write_output(std::string(batch),
                                                           std::move(on_written));
                           },
                       .on_input_end =
                           [this, &session] {
                             if (run.record().size() > 1) session.display_.set_prompting_ranks({});
                           }},
           .notices = {.write_text = std::bind_front(&Display::write_text, &session.display_),
                       .is_wait_expected = [this] { return debuggers.are_at_work(); }}}),
      debuggers(session.context_.loop, spec, run.job(), session.context_.verbose,
                std::bind_front(&Display::say, &session.display_)) {}

JobSession::JobSession(const RunContext& context)
    : context_(context),
      run_(context.run),
      display_(context.loop, run_, std::bind_front(&JobSession::take_write_failure, this)),
      input_(context.loop, run_.retries > 0,
             [this](const Error& error) { attached().fail(error.message); }),
      ending_(context, display_) {}

int JobSession::run() {
  context_.verbose.say_through([this](const std::string& message) { display_.say(message); });
  context_.signals.listen({.forward = std::bind_front(&JobSession::forward, this),
                           .interrupt = std::bind_front(&JobSession::interrupt, this)});
  start_attempt(run_.spec);
  context_.loop.run();
  attempt_->debuggers.tools().finish(ending_.exit_code());
  return ending_.exit_code();
}

void JobSession::give_up(const std::string& reason) {
  call_off_retry();
  attached().give_up(reason);
}

// A scheduler warns only once, so ranks that started after its warning would never save their
// state.
void JobSession::forward(int signal) {
  const bool is_warning = context_.signals.in_allocation() && is_warning_signal(signal);
  if (is_warning && (!job().planned() || before_retry_)) {
    interrupt(signal);
  } else {
    attached().signal(signal);
  }
}

void JobSession::interrupt(int signal) {
  call_off_retry();
  attached().interrupt(signal);
}

void JobSession::start_attempt(v1::JobSpec spec) {
  auto next = std::make_unique<Attempt>(*this, spec);
  if (attempt_) {
    next->run.job().continue_run();
    next->run.job().follow(job());
  }
  attempt_ = std::move(next);
  attempt_->run.submit(std::move(spec));
}

void JobSession::take_event(const v1::JobEvent& event) {
  if (context_.verbose.enabled()) log_stage(event);
  if (event.has_planned()) take_plan();
  if (event.has_progress()) take_progress(event.progress());
  attempt_->debuggers.review();
}

void JobSession::take_plan() {
  display_.set_layout(job());
  // A single rank has no others whose lines could tear its own, or be held up by them.
  const std::string& readers = run_.spec.streams().stdin_ranks();
  if (job().size() == 1 || (!readers.empty() && input_may_answer())) {
    display_.set_prompting_ranks(
        parse_rank_selection(job().size() == 1 ? "0" : readers, job().size()).value_or(RankSet()));
  }
  if (run_.spec.streams().has_pty()) lend_terminal();
}

void JobSession::take_progress(const v1::JobEvent::NodeProgress& progress) {
  if (progress.done() && !progress.output_loss().empty()) {
    RankSet ranks;
    for (const uint32_t rank : job().plan().nodes(static_cast<int>(progress.node())).ranks())
      ranks.insert(Rank(rank));
    display_.end_lines(std::move(ranks));
  }
  if (job().has_ended(Rank(0))) take_terminal_back();
}

void JobSession::finish(v1::JobResult result) {
  take_terminal_back();
  if (job().result()) context_.verbose.end_stage("cleaning up");
  bool retries = job().spec().attempt() < run_.retries && attempt_->run.may_be_retried(result);
  if (const Result<> input = input_.check_start_over(); retries && !input) {
    display_.say("the job is not run again, because " + input.error().message);
    retries = false;
  }
  if (retries) {
    before_retry_ = std::move(result);
    input_.start_over();
    display_.drain([this] { context_.loop.post([this] { retry(); }); });
  } else {
    ending_.begin(job(), std::move(result));
  }
}

void JobSession::retry() {
  if (!std::exchange(before_retry_, std::nullopt)) return;
  write_exit_report(job(), run_.exit_report, "rankrun",
                    [this](std::string_view text) { display_.write_text(std::string(text)); });
  display_.say(fmt::format("running the job again; this is retry {} of {}",
                           job().spec().attempt() + 1, run_.retries));
  attempt_->debuggers.tools().withdraw(job().result()->exit_code());
  start_attempt(attempt_->run.next_attempt(job().spec()));
}

void JobSession::call_off_retry() {
  if (before_retry_) ending_.begin(job(), *std::exchange(before_retry_, std::nullopt));
}

void JobSession::lend_terminal() {
  const auto resize = [this] {
    attempt_->run.streams().resize_terminal(to_message(window_of(STDIN_FILENO)));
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
}

void JobSession::take_write_failure(int error_number, const Error& error) {
  if (error_number == EPIPE) {
    ending_.note_reader_gone();
    if (!attached().is_being_stopped()) attached().cancel(SIGPIPE, false);
  } else if (ending_.note_write_failure(error.message)) {
    attached().fail(error.message);
  }
  call_off_retry();
}

}  // namespace rankd
