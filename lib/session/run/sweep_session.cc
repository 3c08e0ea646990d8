#include "lib/session/run/sweep_session.h"

#include <algorithm>
#include <csignal>

#include "lib/base/core/text.h"
#include "lib/base/core/time.h"
#include "lib/base/os/signals.h"
#include "lib/model/job/attempts.h"
#include "lib/report/report_file.h"
#include "lib/session/run/sweep_ending.h"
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
// After this many tasks in a row have been quick, several wait in the controller's queue.
constexpr int64_t kQuickTask = 20 * kMillisecond;
constexpr uint32_t kQuickEndsForMore = 16;
constexpr size_t kMostWaiting = 4;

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
                 return session.waiting_.contains(task) && session.attempts_.size() > 1;
               }}) {}

SweepSession::SweepSession(const RunContext& context, PreparedSweep& sweep, TaskQueue queue,
                           uint32_t most_at_once)
    : context_(context),
      run_(context.run),
      work_(sweep),
      queue_(std::move(queue)),
      most_at_once_(most_at_once),
      outcome_{.items = sweep.items,
               .tasks = sweep.tasks,
               .policy = run_.spec.ending().exit_policy(),
               .start_ns = context.clock.date_ns(),
               .folders = sweep.folders ? &*sweep.folders : nullptr},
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
  while (!is_stopping() && waiting_.size() < count_most_waiting() && !is_preparing_ &&
         closing_ <= kMostClosing && attempts_.size() < most_at_once_) {
    std::optional<TaskQueue::Turn> turn = queue_.pop();
    if (!turn) break;
    prepare_attempt(*std::move(turn));
  }
  if (attempts_.empty() && (!is_preparing_ || is_stopping())) finish();
}

// When tasks are shorter than the way to the controller and back, one waiting task leaves cores
// idle. Otherwise one is best, since a waiting task can start just as the sweep is stopped.
size_t SweepSession::count_most_waiting() const {
  return may_submit_ahead_ && quick_ends_ >= kQuickEndsForMore ? kMostWaiting : 1;
}

// Copying a template may take long, and must not keep signals and other tasks' output waiting.
void SweepSession::prepare_attempt(TaskQueue::Turn turn) {
  if (!work_.folders) {
    start_attempt(std::move(turn));
    return;
  }
  is_preparing_ = true;
  folder_worker_.post([this, turn = std::move(turn)]() mutable {
    Result<std::string> made = work_.folders->prepare(turn.task);
    context_.loop.post([this, turn = std::move(turn), made = std::move(made)]() mutable {
      is_preparing_ = false;
      const std::string prefix = name_task(turn.task, work_.items) + ": ";
      if (!made) {
        stop_starting(v1::STOP_REASON_RUNTIME_ERROR, kExitRuntime, prefix + made.error().message);
      } else if (!made->empty() && run_.notices != Notices::kNone) {
        display_.say(prefix + *made);
      }
      if (!is_stopping()) start_attempt(std::move(turn));
      advance();
    });
  });
}

void SweepSession::start_attempt(TaskQueue::Turn turn) {
  // PreparedSweep has checked that each task has a spec.
  AttemptPlan plan =
      turn.retry ? *std::move(turn.retry) : AttemptPlan{work_.spec_of(turn.task).value()};
  plan.follows_a_launch = has_any_started_;
  v1::JobSpec spec = plan.spec;
  waiting_.insert(turn.task);
  Attempt& attempt = *(attempts_[turn.task] = std::make_unique<Attempt>(*this, std::move(plan)));
  attempt.is_ahead = waiting_.size() > 1;
  attempt.has_fewer_hosts = turn.hosts.has_value();
  if (turn.hosts) *spec.mutable_placement()->mutable_hosts() = *std::move(turn.hosts);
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
  queue_.note_plan(attempt.task, job.plan());
  if (context_.verbose.enabled()) {
    context_.verbose.note(fmt::format("{} is job {} on {:.200}",
                                      name_task(attempt.task, work_.items), job.id().value,
                                      job.summary().hosts()));
  }
  waiting_.erase(attempt.task);
  advance();
}

// A task counts as finished only once its output is written, so a journal never covers lost lines.
void SweepSession::close_attempt(uint32_t task, v1::JobResult result) {
  ++closing_;
  display_.close_task(task, [this, task, result = std::move(result)] {
    --closing_;
    waiting_.erase(task);
    queue_.note_end(task);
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
  if ((attempt.has_fewer_hosts || attempt.is_ahead) && !job.planned() &&
      !(job.result() && was_called_off(job))) {
    // The site may limit a user's waiting jobs.
    may_submit_ahead_ &= !attempt.is_ahead;
    queue_.put_back(attempt.run.plan());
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
  queue_.add_retry(*std::move(next));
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
  TaskRecord ended{.start_ns = job.started_ns() != 0 ? job.started_ns() : end_ns,
                   .end_ns = end_ns,
                   .attempts = static_cast<uint16_t>(attempt.run.plan().spec.attempt() + 1),
                   .exit_code = static_cast<uint8_t>(result.exit_code()),
                   .is_stopped = is_stopped};
  quick_ends_ = ended.end_ns - ended.start_ns < kQuickTask ? quick_ends_ + 1 : 0;
  add_usage(attempt.run.record(), ended);
  work_.tasks.set(attempt.task, ended, job.hosts());
}

void SweepSession::tell_of_end(const Attempt& attempt, const v1::JobResult& result,
                               std::string_view what_next) {
  display_.write_text(describe_attempt_end(run_, work_.items, attempt.run, result, what_next));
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

// Running tasks get the signal, and time to act on it. The waiting tasks must not start.
void SweepSession::handle_warning(int signal) {
  if (is_finishing_) return;
  is_warned_ = true;
  stop_starting(v1::STOP_REASON_CANCELLED, kExitSignalBase + signal,
                "stopped by " + signal_name(signal));
  // Skip SIGINT, which reaches interrupt() at once: a second one would count as the user's second
  // Ctrl-C.
  if (signal != SIGINT) {
    for (const uint32_t task : waiting_) attempts_.at(task)->run.job().interrupt(signal);
  }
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
      run_.spec, {}, [this](uint32_t task) { return work_.spec_of(task).value(); }};
  const auto add = [&](const char* option, const std::string& value) {
    if (!value.empty()) command.options.insert(command.options.end(), {option, value});
  };
  add("--each", run_.sweep.item_file);
  add("--array", run_.sweep.array);
  add("--table", run_.sweep.table_file);
  add("--task-dir", run_.sweep.task_directory);
  add("--template", run_.sweep.template_folder);
  for (const SizePattern& size : run_.sweep.sizes) add(size.spelling.c_str(), size.text);
  add("--journal", run_.sweep.journal);
  return html_of_sweep(command, outcome_, *log_, context_.topology_of);
}

// Decides the exit code, writes the report, and gives the text for stderr.
std::string SweepSession::settle() {
  is_settled_ = true;
  outcome_.end_ns = context_.clock.date_ns();
  return end_sweep({.run = run_,
                    .journal = work_.journal.get(),
                    .has_begun = has_any_started_ || is_warned_,
                    .has_started_a_task = has_any_started_,
                    .page = [this] { return make_page(); }},
                   outcome_);
}

}  // namespace rankd
