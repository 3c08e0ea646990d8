#include "lib/session/run/sweep_session.h"

#include <algorithm>
#include <csignal>

#include "lib/base/core/text.h"
#include "lib/base/os/signals.h"
#include "lib/model/job/attempts.h"
#include "lib/report/report_file.h"
#include "lib/report/stack_text.h"
#include "lib/session/run/sweep_plan.h"
#include "lib/session/sweep/sweep_page.h"
#include "lib/session/sweep/task_verdict.h"

namespace rankd {
namespace {

constexpr std::chrono::milliseconds kSweepProgressGap(250);
// How long the reader of the output gets to read the last of it, after a signal.
constexpr std::chrono::milliseconds kLastChance(1000);
// If more attempts than this are waiting for their output to be written, the reader is behind, and
// new tasks would only fill memory.
constexpr size_t kMostClosing = 8;
constexpr size_t kMostFailuresListed = 20;

}  // namespace

SweepSession::Attempt::Attempt(SweepSession& session, AttemptPlan plan)
    : task(plan.spec.task().index()),
      run(session.context_, session.shared_, nullptr, std::move(plan),
          {.on_event =
               [this, &session](const v1::JobEvent& event) {
                 if (session.number_ == JobId()) session.number_ = run.record().id();
                 if (event.has_planned()) session.handle_plan(*this);
               },
           .on_over = std::bind_front(&SweepSession::close_attempt, &session, task),
           .on_overdue =
               [&session](int /*signal*/) {
                 session.last_chance_timer_->start_unless_running(kLastChance);
               },
           // A task's wait for the cores of the sweep's other tasks needs no notice.
           .is_wait_expected =
               [this, &session] {
                 return session.waiting_ == task && session.attempts_.size() > 1;
               }}) {}

SweepSession::SweepSession(const RunContext& context, Work work)
    : context_(context),
      run_(context.run),
      work_(work),
      outcome_{work.items, work.tasks, run_.spec.ending().exit_policy(), context.clock.date_ns()},
      display_(context.loop, run_, std::bind_front(&SweepSession::handle_write_failure, this)),
      shared_(display_, run_.notices),
      progress_timer_(context.clock.make_timer([this] { show_progress(); })),
      last_chance_timer_(context.clock.make_timer([this] { cut_short(); })) {}

void SweepSession::start() {
  context_.verbose.say_through([this](const std::string& message) { display_.say(message); });
  context_.signals.listen({.forward =
                               [this](int signal) {
                                 for (const auto& [task, attempt] : attempts_)
                                   attempt->run.job().signal(signal);
                               },
                           .interrupt = std::bind_front(&SweepSession::interrupt, this),
                           .on_warning = std::bind_front(&SweepSession::handle_warning, this)});
  if (is_html_report(run_.reports.file)) log_.emplace();
  const bool tells = run_.notices == Notices::kAll;
  if (work_.tasks.size() == 0 && tells) display_.say("the sweep has no items");
  if (const uint32_t done = work_.tasks.succeeded(); done > 0 && tells) {
    display_.say(fmt::format("skipping {} of {} tasks, which have succeeded by {}", done,
                             work_.tasks.size(), run_.sweep.journal));
  }
  if (run_.spec.has_preload() && work_.tasks.succeeded() < work_.tasks.size()) {
    const auto on_over = [this](const std::string& why) {
      if (!is_finishing_)
        stop_starting(v1::STOP_REASON_RUNTIME_ERROR, kExitRuntime,
                      "cannot preload the files: " + why);
      context_.loop.post([this] { advance(); });
    };
    preload_job_.emplace(context_,
                         PreloadJob::Callbacks{[this] { advance(); }, on_over,
                                               std::bind_front(&SweepDisplay::say, &display_)});
  }
  progress_timer_->repeat(kSweepProgressGap);
  context_.loop.post([this] { advance(); });
}

int SweepSession::close() { return outcome_.result.exit_code(); }

void SweepSession::advance() {
  if (!is_stopping() && preload_job_ && !preload_job_->is_ready()) return;
  if (!is_stopping() && !waiting_ && closing_ <= kMostClosing &&
      attempts_.size() < work_.most_at_once) {
    if (std::optional<AttemptPlan> plan = pop_next_plan()) start_attempt(*std::move(plan));
  }
  if (attempts_.empty()) finish();
}

std::optional<AttemptPlan> SweepSession::pop_next_plan() {
  if (!retries_.empty()) return std::move(retries_.extract(retries_.begin()).mapped());
  while (next_task_ < work_.tasks.size() && work_.tasks[next_task_].has_succeeded()) ++next_task_;
  if (next_task_ == work_.tasks.size()) return std::nullopt;
  return AttemptPlan{spec_of_task(run_.spec, work_.items, next_task_++)};
}

void SweepSession::start_attempt(AttemptPlan plan) {
  plan.follows_a_launch = has_any_started_;
  v1::JobSpec spec = plan.spec;
  waiting_ = spec.task().index();
  Attempt& attempt = *(attempts_[*waiting_] = std::make_unique<Attempt>(*this, std::move(plan)));
  // --if-busy fail is about other users' jobs. Later tasks must wait for the sweep's own.
  if (has_any_started_ && spec.placement().if_busy() == v1::IF_BUSY_FAIL)
    spec.mutable_placement()->set_if_busy(v1::IF_BUSY_WAIT);
  if (preload_job_) preload_job_->serve(spec);
  if (preload_job_) number_ = preload_job_->job().record().id();
  spec.mutable_task()->set_sweep(number_.value);
  if (work_.journal != nullptr) attempt.program_sum = work_.journal->sum_program(attempt.task);
  attempt.run.submit(std::move(spec));
}

void SweepSession::handle_plan(const Attempt& attempt) {
  const JobRecord& job = attempt.run.record();
  has_any_started_ = true;
  if (context_.verbose.enabled()) {
    context_.verbose.note(fmt::format("{} is job {} on {:.200}",
                                      name_task(attempt.task, work_.items), job.id().value,
                                      job.summary().hosts()));
  }
  waiting_.reset();
  advance();
}

// A task counts as finished only once its output is written, so a journal never covers lost lines.
void SweepSession::close_attempt(uint32_t task, v1::JobResult result) {
  ++closing_;
  display_.close_task(task, [this, task, result = std::move(result)] {
    --closing_;
    if (waiting_ == task) waiting_.reset();
    conclude(*attempts_.at(task), judge_task(attempts_.at(task)->run.record(), result));
    attempts_.erase(task);
    advance();
  });
}

void SweepSession::conclude(Attempt& attempt, const v1::JobResult& result) {
  const JobRecord& job = attempt.run.record();
  const bool was_cut_short =
      attempt.run.job().is_being_stopped() || (is_warned_ && find_warning(job) != 0);
  if ((was_cut_short && result.exit_code() != 0) || has_lost_output_) {
    if (job.planned()) record(attempt, result, AttemptLog::End::kStopped);
    return;
  }
  // The task was refused or the cluster is gone, so the next task would fail too.
  if (job.planned() ? !job.result() && !is_blameless_failure(job, result)
                    : !job.result() || !was_called_off(job)) {
    if (job.planned()) record(attempt, result, AttemptLog::End::kStopped);
    stop_starting(v1::STOP_REASON_RUNTIME_ERROR, kExitRuntime,
                  has_any_started_ ? name_task(attempt.task, work_.items) + ": " + result.message()
                                   : result.message());
    return;
  }
  if (!retry(attempt, result)) settle_task(attempt, result);
}

// Returns whether the task is to run again.
bool SweepSession::retry(const Attempt& attempt, const v1::JobResult& result) {
  std::optional<AttemptPlan> next =
      attempt.run.plan_retry(result, is_blameless_failure(attempt.run.record(), result));
  if (is_stopping() || !next) return false;
  tell_of_end(attempt, result, "; running it again");
  record(attempt, result, AttemptLog::End::kRetried);
  attempt.run.results().set_aside();
  retries_[attempt.task] = *std::move(next);
  return true;
}

// Records the result of the task's last attempt.
void SweepSession::settle_task(const Attempt& attempt, const v1::JobResult& result) {
  const uint32_t task = attempt.task;
  tell_of_end(attempt, result, "");
  record(attempt, result,
         result.exit_code() == 0 ? AttemptLog::End::kSucceeded : AttemptLog::End::kFailed);
  ++ended_here_;
  if (work_.journal != nullptr) {
    if (const Result<> kept = work_.journal->record(task, work_.tasks[task], attempt.program_sum);
        !kept)
      stop_starting(v1::STOP_REASON_RUNTIME_ERROR, kExitRuntime, kept.error().message);
  }
  if (attempt.run.results().has_failed_to_store()) {
    stop_starting(v1::STOP_REASON_RUNTIME_ERROR, kExitRuntime,
                  "stopped, because the tasks' files cannot be stored");
  }
  if (result.exit_code() != 0 && run_.sweep.fail_fast) {
    stop_starting(v1::STOP_REASON_RANK_FAILED, 0,
                  fmt::format("stopped by --fail-fast after task {}", task));
    cancel_all(SIGTERM);
  }
}

void SweepSession::record(const Attempt& attempt, const v1::JobResult& result,
                          AttemptLog::End end) {
  if (log_) log_->add(attempt.run.record(), result, end, context_.clock.date_ns());
  const bool is_stopped = end == AttemptLog::End::kStopped || end == AttemptLog::End::kRetried;
  const v1::JobSummary job = attempt.run.record().summary();
  const int64_t end_ns = job.ended_ns() != 0 ? job.ended_ns() : context_.clock.date_ns();
  work_.tasks.set(attempt.task,
                  {.start_ns = job.started_ns() != 0 ? job.started_ns() : end_ns,
                   .end_ns = end_ns,
                   .attempts = static_cast<uint16_t>(attempt.run.plan().spec.attempt() + 1),
                   .exit_code = static_cast<uint8_t>(result.exit_code()),
                   .is_stopped = is_stopped},
                  job.hosts());
}

void SweepSession::tell_of_end(const Attempt& attempt, const v1::JobResult& result,
                               std::string_view what_next) {
  const JobRecord& job = attempt.run.record();
  const std::string prefix = attempt.run.notices().prefix();
  std::string text = describe_crashes(job, prefix) + attempt.run.notices().describe_usage();
  const std::string why = explain_verdict(job, result);
  if (!why.empty() && run_.exit_report != ExitReport::kNone)
    text += message_line(
        "rankrun", fmt::format("{}: {}{}", name_task(attempt.task, work_.items), why, what_next));
  if (job.result())
    write_output_losses(*job.result(), prefix, [&](std::string_view lines) { text += lines; });
  // A task whose output is shown has just had its say.
  if (!job.spec().streams().output_directory().empty()) text += attempt.run.describe_last_words();
  display_.write_text(std::move(text));
}

void SweepSession::show_progress() {
  if (!display_.shows_progress()) return;
  const size_t running = std::ranges::count_if(attempts_, [](const auto& entry) {
    return entry.second->run.record().planned() && !entry.second->run.job().is_over();
  });
  display_.set_progress(describe_progress(work_.tasks, running, ended_here_,
                                          context_.clock.date_ns() - outcome_.start_ns));
}

void SweepSession::stop_starting(v1::StopReason reason, int exit_code, const std::string& message) {
  if (is_stopping()) return;
  v1::JobResult& result = outcome_.result;
  result.set_stop_reason(reason);
  result.set_exit_code(exit_code);
  result.set_message(to_valid_utf8(message));
}

void SweepSession::cancel_all(int signal) {
  for (const auto& [task, attempt] : attempts_) {
    AttachedJob& job = attempt->run.job();
    if (!job.is_over() && !job.is_being_stopped()) job.cancel(signal, false);
  }
}

// Running tasks get the signal, and time to act on it. The waiting task must not start.
void SweepSession::handle_warning(int signal) {
  if (is_finishing_) return;
  is_warned_ = true;
  stop_starting(v1::STOP_REASON_CANCELLED, kExitSignalBase + signal,
                "stopped by " + signal_name(signal));
  // Skip SIGINT, which reaches interrupt() at once: a second one would count as the user's second
  // Ctrl-C.
  if (waiting_ && signal != SIGINT) attempts_.at(*waiting_)->run.job().interrupt(signal);
  advance();
}

void SweepSession::interrupt(int signal) {
  if (is_finishing_) last_chance_timer_->start_unless_running(kLastChance);
  for (const auto& [task, attempt] : attempts_) attempt->run.job().interrupt(signal);
}

void SweepSession::give_up(const std::string& reason) {
  stop_starting(v1::STOP_REASON_RUNTIME_ERROR, kExitRuntime, reason);
  for (const auto& [task, attempt] : attempts_) attempt->run.job().give_up(reason);
  if (preload_job_) preload_job_->job().give_up(reason);
  advance();
}

void SweepSession::handle_write_failure(int error_number, const Error& error) {
  has_lost_output_ = true;
  const bool is_gone = error_number == EPIPE;
  const int code = is_gone ? kExitSignalBase + SIGPIPE : kExitRuntime;
  stop_starting(is_gone ? v1::STOP_REASON_CANCELLED : v1::STOP_REASON_RUNTIME_ERROR, code,
                error.message);
  if (outcome_.result.exit_code() == 0) outcome_.result.set_exit_code(code);
  cancel_all(SIGTERM);
}

void SweepSession::finish() {
  is_finishing_ = true;
  progress_timer_->stop();
  if (preload_job_ && !preload_job_->job().is_over()) {
    if (!preload_job_->job().is_being_stopped()) preload_job_->job().cancel(SIGKILL, true);
    return;
  }
  if (is_settled_) return;
  display_.write_text(settle());
  display_.finish([outcome = outcome_](Markup& out) { describe_sweep(out, outcome); },
                  context_.on_done);
}

void SweepSession::cut_short() {
  if (!is_settled_) write_unless_stalled(settle());
  context_.on_done();
}

std::string SweepSession::make_page() const {
  SweepCommand command{
      run_.spec, {}, [this](uint32_t task) { return spec_of_task(run_.spec, work_.items, task); }};
  const auto add = [&](const char* option, const std::string& value) {
    if (!value.empty()) command.options.insert(command.options.end(), {option, value});
  };
  add("--each", run_.sweep.item_file);
  add("--array", run_.sweep.array);
  add("--journal", run_.sweep.journal);
  return html_of_sweep(command, outcome_, *log_, context_.topology_of);
}

// Decides the exit code, writes the report, and gives the text for stderr.
std::string SweepSession::settle() {
  is_settled_ = true;
  outcome_.end_ns = context_.clock.date_ns();
  v1::JobResult& result = outcome_.result;
  if (result.exit_code() == 0) result.set_exit_code(work_.tasks.exit_code(outcome_.policy));
  std::string text;
  const auto say = [&](const std::string& sentence) { text += message_line("rankrun", sentence); };
  const auto check = [&](const Result<>& done) {
    if (done) return;
    say(done.error().message);
    result.set_exit_code(kExitRuntime);
  };
  if (!result.message().empty()) say(result.message());
  if (run_.exit_report != ExitReport::kNone && (has_any_started_ || is_warned_)) {
    const size_t most = run_.exit_report == ExitReport::kAll ? SIZE_MAX : kMostFailuresListed;
    std::ranges::for_each(summarize_sweep(work_.items, work_.tasks, most), say);
    if (work_.journal != nullptr && work_.tasks.succeeded() < work_.tasks.size()) {
      say("to resume, run the same command again; it skips the tasks that have succeeded");
    } else if (work_.tasks.succeeded() + work_.tasks.failed() < work_.tasks.size()) {
      say("only a sweep with --journal FILE can resume where it stopped");
    }
  }
  if (work_.journal != nullptr) check(work_.journal->sync());
  if (run_.reports.file.empty()) return text;
  check(write_report_file(run_.reports.file, {.page = [this] { return make_page(); },
                                              .document =
                                                  [this](DocumentWriter& writer) {
                                                    writer.finish_with([this](Markup& out) {
                                                      describe_sweep(out, outcome_);
                                                    });
                                                  }}));
  return text;
}

}  // namespace rankd
