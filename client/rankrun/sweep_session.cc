#include "client/rankrun/sweep_session.h"

#include <algorithm>
#include <csignal>

#include "client/rankrun/display.h"
#include "client/rankrun/retries.h"
#include "client/rankrun/sweep_plan.h"
#include "lib/base/text.h"
#include "lib/os/clock.h"
#include "lib/os/signals.h"
#include "lib/report/report_file.h"
#include "lib/report/stack_text.h"
#include "lib/report/usage_text.h"

namespace rankd {
namespace {

constexpr std::chrono::milliseconds kSweepProgressGap(250);
// What our reader gets to take the last words, after a signal.
constexpr std::chrono::milliseconds kLastChance(1000);
// With more, the reader of the output is behind, and new tasks would only fill our memory.
constexpr size_t kMostClosing = 8;
constexpr size_t kMostFailuresListed = 20;

}  // namespace

SweepSession::Attempt::Attempt(SweepSession& session, uint32_t task, v1::JobSpec its_spec)
    : spec(std::move(its_spec)),
      job(session.context_.loop, session.context_.cluster.open_another(),
          {.on_event = std::bind_front(&SweepSession::take_event, &session, task),
           .on_packet = [this](const PacketView& packet) { streams.take_packet(packet); },
           .on_left = std::bind_front(&SweepSession::close, &session, task),
           .on_overdue =
               [&session](int /*signal*/) {
                 session.last_chance_timer_.start_unless_running(kLastChance);
               },
           .on_signal_sent = std::bind_front(&LauncherSignals::note_forwarded, &session.signals_),
           .is_writing = [this] { return unwritten_batches > 0; },
           // All tasks have the same news of the cluster.
           .say =
               [&session, task](const std::string& message) {
                 if (session.attempts_.begin()->first == task) session.display_.say(message);
               }}),
      streams(session.context_.loop, job.link(), nullptr,
              {.on_output = [this, &session, task](std::string_view batch, Task on_written) {
                ++unwritten_batches;
                session.display_.write_output(task, std::string(batch),
                                              [this, done = std::move(on_written)]() mutable {
                                                --unwritten_batches;
                                                done();
                                              });
              }}) {}

SweepSession::SweepSession(const RunContext& context, Work work)
    : context_(context),
      run_(context.run),
      work_(work),
      outcome_{work.items, work.tasks, run_.spec.ending().exit_policy(), wall_ns()},
      display_(context.loop, run_, std::bind_front(&SweepSession::take_write_failure, this)),
      signals_(context.loop, !run_.spec.placement().grant().empty(), context.slurm_signals,
               {.forward =
                    [this](int signal) {
                      for (const auto& [task, attempt] : attempts_) attempt->job.signal(signal);
                    },
                .interrupt = std::bind_front(&SweepSession::interrupt, this)}),
      progress_timer_(context.loop, [this] { show_progress(); }),
      last_chance_timer_(context.loop, [this] { cut_short(); }) {}

int SweepSession::run() {
  context_.verbose.say_through([this](const std::string& message) { display_.say(message); });
  if (work_.tasks.size() == 0) display_.say("the sweep has no items");
  if (const uint32_t done = work_.tasks.succeeded(); done > 0) {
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
    carrier_.emplace(context_,
                     FileCarrier::Callbacks{[this] { advance(); }, on_over,
                                            std::bind_front(&SweepDisplay::say, &display_)});
  }
  progress_timer_.repeat(kSweepProgressGap);
  context_.loop.post([this] { advance(); });
  context_.loop.run();
  return outcome_.result.exit_code();
}

void SweepSession::advance() {
  const bool may_start = outcome_.result.stop_reason() == v1::STOP_REASON_NONE;
  if (may_start && carrier_ && !carrier_->is_ready()) return;
  if (may_start && !waiting_ && closing_ <= kMostClosing && attempts_.size() < work_.most_at_once) {
    if (std::optional<v1::JobSpec> spec = take_next()) {
      waiting_ = spec->task().index();
      Attempt& attempt =
          *(attempts_[*waiting_] = std::make_unique<Attempt>(*this, *waiting_, *spec));
      if (carrier_) carrier_->serve(*spec);
      attempt.job.submit(*std::move(spec), context_.parent, context_.run.allocation);
    }
  }
  if (attempts_.empty()) finish();
}

std::optional<v1::JobSpec> SweepSession::take_next() {
  if (!retries_.empty()) return std::move(retries_.extract(retries_.begin()).mapped());
  while (next_task_ < work_.tasks.size() && work_.tasks[next_task_].has_succeeded()) ++next_task_;
  if (next_task_ == work_.tasks.size()) return std::nullopt;
  v1::JobSpec spec = spec_of_task(run_.spec, work_.items, next_task_++);
  // The first task has shown that the request is right. The others wait for it, and go on without a
  // host that is lost.
  if (has_any_started_) {
    v1::Placement& placement = *spec.mutable_placement();
    placement.set_skip_unavailable_hosts(true);
    if (placement.if_busy() == v1::IF_BUSY_FAIL) placement.set_if_busy(v1::IF_BUSY_WAIT);
  }
  return spec;
}

void SweepSession::take_event(uint32_t task, const v1::JobEvent& event) {
  Attempt& attempt = *attempts_.at(task);
  const JobRecord& job = attempt.job.record();
  const auto prefixed = [&] { return fmt::format("rankrun: task {}", task); };
  if (event.has_planned()) {
    if (!std::exchange(has_any_started_, true)) {
      for (const std::string& notice : job.plan().notices()) display_.say(notice);
      if (run_.display_map)
        write_map(job, context_.topology_of,
                  [this](std::string_view text) { display_.write_text(std::string(text)); });
    }
    if (context_.verbose.enabled()) {
      context_.verbose.note(fmt::format("{} is job {} on {:.200}", name_task(task, work_.items),
                                        event.job(), job.summary().hosts()));
    }
    display_.open_task(task, job.plan());
    attempt.streams.open(job);
    waiting_.reset();
    advance();
  } else if (event.has_progress() && run_.report_bindings) {
    for (const v1::RankStart& start : event.progress().started())
      display_.write_text(fmt::format(
          "task {}: {}", task, describe_binding(job, Rank(start.rank()), context_.topology_of)));
  } else if (event.has_warning()) {
    display_.say(event.warning());
  } else if (event.has_stacks()) {
    display_.write_text(describe_recorded_stacks(job, prefixed()));
  } else if (event.has_ended()) {
    close(task, event.ended());
  }
}

// A task counts as finished only once its output is written, so a journal never covers lost lines.
void SweepSession::close(uint32_t task, v1::JobResult result) {
  ++closing_;
  display_.close_task(task, [this, task, result = std::move(result)] {
    --closing_;
    if (waiting_ == task) waiting_.reset();
    conclude(task, result);
    attempts_.erase(task);
    advance();
  });
}

void SweepSession::conclude(uint32_t task, const v1::JobResult& result) {
  const Attempt& attempt = *attempts_.at(task);
  const JobRecord& job = attempt.job.record();
  const bool is_ours = attempt.job.is_being_stopped() && result.exit_code() != 0;
  if (is_ours || has_lost_output_) {
    if (job.planned()) record(task, attempt, result, true);
    return;
  }
  // It was refused or the cluster is gone, and the next would fare no better.
  if (!job.result() || (!job.planned() && result.stop_reason() != v1::STOP_REASON_CANCELLED)) {
    if (job.planned()) record(task, attempt, result, true);
    stop_starting(v1::STOP_REASON_RUNTIME_ERROR, kExitRuntime,
                  has_any_started_ ? name_task(task, work_.items) + ": " + result.message()
                                   : result.message());
    return;
  }
  const bool is_stopping = outcome_.result.stop_reason() != v1::STOP_REASON_NONE;
  if (attempt.spec.attempt() < run_.retries && may_be_retried(attempt.job) && !is_stopping) {
    tell_of_end(task, job, "; running it again");
    record(task, attempt, result, true);
    v1::JobSpec& next = retries_[task] = next_attempt(attempt.spec, job);
    if (next.placement().if_busy() == v1::IF_BUSY_FAIL)
      next.mutable_placement()->set_if_busy(v1::IF_BUSY_WAIT);
    return;
  }
  tell_of_end(task, job, "");
  record(task, attempt, result, false);
  ++ended_here_;
  if (const Result<> kept =
          work_.journal != nullptr ? work_.journal->record(task, work_.tasks[task]) : Result<>();
      !kept)
    stop_starting(v1::STOP_REASON_RUNTIME_ERROR, kExitRuntime, kept.error().message);
  if (result.exit_code() != 0 && run_.sweep.fail_fast) {
    stop_starting(v1::STOP_REASON_RANK_FAILED, 0,
                  fmt::format("stopped by --fail-fast after task {}", task));
    cancel_all(SIGTERM);
  }
}

void SweepSession::record(uint32_t task, const Attempt& attempt, const v1::JobResult& result,
                          bool is_stopped) {
  const v1::JobSummary job = attempt.job.record().summary();
  const int64_t end_ns = job.ended_ns() != 0 ? job.ended_ns() : wall_ns();
  work_.tasks.set(task,
                  {.start_ns = job.started_ns() != 0 ? job.started_ns() : end_ns,
                   .end_ns = end_ns,
                   .attempts = static_cast<uint16_t>(attempt.spec.attempt() + 1),
                   .exit_code = static_cast<uint8_t>(result.exit_code()),
                   .is_stopped = is_stopped},
                  job.hosts());
}

void SweepSession::tell_of_end(uint32_t task, const JobRecord& job, const std::string& what_next) {
  const std::string prefix = fmt::format("rankrun: task {}", task);
  std::string text = describe_crashes(job, prefix);
  if (run_.shows_usage) {
    for (const std::string& sentence : summarize_usage(job, context_.topology_of))
      text += message_line(prefix, sentence);
  }
  const std::string why = describe_result(job, *job.result());
  if (!why.empty() && run_.exit_report != ExitReport::kNone)
    text += message_line("rankrun",
                         fmt::format("{}: {}{}", name_task(task, work_.items), why, what_next));
  write_output_losses(*job.result(), prefix, [&](std::string_view lines) { text += lines; });
  display_.write_text(std::move(text));
}

void SweepSession::show_progress() {
  // A task that waits for our own is no news.
  if (waiting_ && attempts_.size() == 1) {
    const v1::JobSummary job = attempts_.at(*waiting_)->job.record().summary();
    if (!job.waiting_for().empty() && wall_ns() - job.submitted_ns() > kSecond &&
        std::exchange(wait_told_, job.waiting_for()) != job.waiting_for()) {
      display_.say(fmt::format("task {} is waiting: {}", *waiting_, job.waiting_for()));
    }
  }
  if (!display_.shows_progress()) return;
  const size_t running = std::ranges::count_if(attempts_, [](const auto& entry) {
    return entry.second->job.record().planned() && !entry.second->job.is_over();
  });
  display_.set_progress(
      describe_progress(work_.tasks, running, ended_here_, wall_ns() - outcome_.start_ns));
}

void SweepSession::stop_starting(v1::StopReason reason, int exit_code, const std::string& message) {
  v1::JobResult& result = outcome_.result;
  if (result.stop_reason() != v1::STOP_REASON_NONE) return;
  result.set_stop_reason(reason);
  result.set_exit_code(exit_code);
  result.set_message(to_valid_utf8(message));
}

void SweepSession::cancel_all(int signal) {
  for (const auto& [task, attempt] : attempts_) {
    if (!attempt->job.is_over() && !attempt->job.is_being_stopped())
      attempt->job.cancel(signal, false);
  }
}

void SweepSession::interrupt(int signal) {
  if (is_finishing_) {
    last_chance_timer_.start_unless_running(kLastChance);
    return;
  }
  stop_starting(v1::STOP_REASON_CANCELLED, kExitSignalBase + signal,
                "stopped by " + signal_name(signal));
  for (const auto& [task, attempt] : attempts_) attempt->job.interrupt(signal);
  advance();
}

void SweepSession::give_up(const std::string& reason) {
  stop_starting(v1::STOP_REASON_RUNTIME_ERROR, kExitRuntime, reason);
  for (const auto& [task, attempt] : attempts_) attempt->job.give_up(reason);
  if (carrier_) carrier_->job().give_up(reason);
  advance();
}

void SweepSession::take_write_failure(int error_number, const Error& error) {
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
  progress_timer_.stop();
  if (carrier_ && !carrier_->job().is_over()) {
    if (!carrier_->job().is_being_stopped()) carrier_->job().cancel(SIGKILL, true);
    return;
  }
  if (is_settled_) return;
  display_.write_text(settle());
  display_.finish([outcome = outcome_](Markup& out) { describe_sweep(out, outcome); },
                  [this] { context_.loop.stop(); });
}

void SweepSession::cut_short() {
  if (!is_settled_) write_unless_stalled(settle());
  context_.loop.stop();
}

// Decides the exit code, writes the report, and gives the text for stderr.
std::string SweepSession::settle() {
  is_settled_ = true;
  outcome_.end_ns = wall_ns();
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
  if (run_.exit_report != ExitReport::kNone && has_any_started_) {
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
  check(write_report_file(run_.reports.file, {.page = [this] { return html_of_sweep(outcome_); },
                                              .document =
                                                  [this](DocumentWriter& writer) {
                                                    writer.finish_with([this](Markup& out) {
                                                      describe_sweep(out, outcome_);
                                                    });
                                                  }}));
  return text;
}

}  // namespace rankd
