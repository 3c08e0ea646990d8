#include "lib/session/run/job_session.h"

#include <unistd.h>

#include <csignal>

#include "lib/model/job/window.h"
#include "lib/report/wording.h"

namespace rankd {

JobSession::Attempt::Attempt(JobSession& session, AttemptPlan plan, v1::JobSpec& spec)
    : shared(session.display_, session.run_.notices),
      run(session.context_, shared, &session.input_, std::move(plan),
          {.on_event = std::bind_front(&JobSession::handle_event, &session),
           .on_over = std::bind_front(&JobSession::finish, &session),
           .on_overdue = std::bind_front(&JobEnding::cut_short, &session.ending_),
           .is_wait_expected = [this] { return debuggers.are_at_work(); },
           .on_output = [this](std::string_view batch) { debuggers.tools().copy_output(batch); },
           .on_input_end =
               [this, &session] {
                 if (run.record().size() > 1) session.display_.set_prompting_ranks({});
               }}),
      debuggers(session.context_, spec, run.job(),
                std::bind_front(&JobDisplay::say, &session.display_)) {}

JobSession::JobSession(const RunContext& context)
    : context_(context),
      run_(context.run),
      display_(context.loop, run_, std::bind_front(&JobSession::handle_write_failure, this)),
      input_(context.loop, may_restart(run_.spec),
             [this](const Error& error) { attached().fail(error.message); }),
      ending_(context_, display_) {}

void JobSession::start() {
  context_.verbose.say_through([this](const std::string& message) { display_.say(message); });
  context_.signals.listen({.forward = std::bind_front(&JobSession::forward, this),
                           .interrupt = std::bind_front(&JobSession::interrupt, this)});
  start_attempt({run_.spec});
}

int JobSession::close() {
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
  if (is_warning && (!job().planned() || pending_retry_)) {
    interrupt(signal);
  } else {
    attached().signal(signal);
  }
}

void JobSession::interrupt(int signal) {
  call_off_retry();
  attached().interrupt(signal);
}

void JobSession::start_attempt(AttemptPlan plan) {
  v1::JobSpec spec = plan.spec;
  auto next = std::make_unique<Attempt>(*this, std::move(plan), spec);
  if (attempt_) next->run.job().follow(job());
  attempt_ = std::move(next);
  attempt_->run.submit(std::move(spec));
}

void JobSession::handle_event(const v1::JobEvent& event) {
  if (context_.verbose.enabled()) log_stage(event);
  if (event.has_planned()) handle_plan();
  if (event.has_progress() && job().has_ended(Rank(0))) restore_terminal();
  attempt_->debuggers.review();
}

void JobSession::handle_plan() {
  // A single rank has no others whose lines could tear its own, or be held up by them.
  const std::string& readers = run_.spec.streams().stdin_ranks();
  if (job().size() == 1 || (!readers.empty() && input_may_answer())) {
    display_.set_prompting_ranks(
        parse_rank_selection(job().size() == 1 ? "0" : readers, job().size()).value_or(RankSet()));
  }
  if (run_.spec.streams().has_pty()) lend_terminal();
}

void JobSession::finish(v1::JobResult result) {
  restore_terminal();
  if (job().result()) context_.verbose.end_stage("cleaning up");
  // Unlike a task, a single job is retried only by --retries, even if its host was to blame.
  RetryDecision decision = attempt_->run.judge(result, false);
  const Result<> input = input_.check_start_over();
  const bool lacks_input = decision.next && !input;
  if (lacks_input)
    decision = {std::nullopt, "the job is not run again, because " + input.error().message};
  result.set_retry_decision(decision.reason);
  if (decision.next) {
    pending_retry_ = {std::move(result), {*std::move(decision.next), true}};
    input_.start_over();
    display_.drain([this] { context_.loop.post([this] { retry(); }); });
  } else {
    // The ending shows the decision as a notice, but this one is needed even without notices.
    if (lacks_input && run_.notices == Notices::kNone) display_.say(decision.reason);
    ending_.begin(attempt_->run, std::move(result));
  }
}

void JobSession::retry() {
  if (!pending_retry_) return;
  auto [failure, next] = *std::exchange(pending_retry_, std::nullopt);
  write_exit_report(job(), run_.exit_report, "rankrun",
                    [this](std::string_view text) { display_.write_text(std::string(text)); });
  if (std::string words = attempt_->run.describe_last_words(); !words.empty())
    display_.write_text(std::move(words));
  if (run_.notices != Notices::kNone) display_.say(failure.retry_decision());
  attempt_->debuggers.tools().withdraw(job().result()->exit_code());
  start_attempt(std::move(next));
}

void JobSession::call_off_retry() {
  if (!pending_retry_) return;
  v1::JobResult failure = std::exchange(pending_retry_, std::nullopt)->failure;
  failure.clear_retry_decision();
  ending_.begin(attempt_->run, std::move(failure));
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

void JobSession::restore_terminal() {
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

void JobSession::handle_write_failure(int error_number, const Error& error) {
  if (error_number == EPIPE) {
    ending_.note_reader_gone();
    if (!attached().is_being_stopped()) attached().cancel(SIGPIPE, false);
  } else if (ending_.note_write_failure(error.message)) {
    attached().fail(error.message);
  }
  call_off_retry();
}

}  // namespace rankd
