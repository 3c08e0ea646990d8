#include "lib/session/run/job_ending.h"

#include <csignal>
#include <utility>

#include "lib/base/core/text.h"
#include "lib/base/os/signals.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/job/output_loss.h"
#include "lib/report/job_text.h"
#include "lib/report/report_file.h"

namespace rankd {

void JobEnding::begin(const JobAttempt& attempt, v1::JobResult result) {
  job_ = &attempt.record();
  attempt_ = &attempt;
  result_ = std::move(result);
  display_.drain([this] {
    if (settled_) return;
    std::string text = settle_result(std::nullopt);
    text += write_report();
    if (!text.empty()) display_.write_text(std::move(text));
    display_.finish(*job_, *result_, context_.on_done);
  });
}

void JobEnding::cut_short(int signal) {
  if (!settled_) {
    std::string text = settle_result(signal);
    text += write_report();
    write_unless_stalled(std::move(text));
  } else if (run_.reports.document && exit_code() == 0) {
    result_->set_exit_code(kExitSignalBase + signal);
  }
  context_.on_done();
}

void JobEnding::note_reader_gone() {
  reader_gone_ = true;
  if (settled_ && exit_code() == 0) result_->set_exit_code(kExitSignalBase + SIGPIPE);
}

bool JobEnding::note_write_failure(const std::string& message) {
  if (!write_failure_.empty()) return false;
  write_failure_ = message;
  if (!settled_) return true;
  fail(message);
  write_unless_stalled(message_line("rankrun", message));
  return true;
}

void JobEnding::fail(const std::string& message) {
  result_->set_exit_code(kExitRuntime);
  result_->set_stop_reason(v1::STOP_REASON_RUNTIME_ERROR);
  result_->set_message(message);
}

std::string JobEnding::settle_result(std::optional<int> cut_by_signal) {
  settled_ = true;
  std::string text;
  const TextSink add = [&](std::string_view piece) { text += piece; };
  // A reader that has seen enough, such as `head`, needs no explanation.
  const bool unremarkable = reader_gone_ && exit_code() == kExitSignalBase + SIGPIPE &&
                            run_.exit_report == ExitReport::kAuto;
  add(attempt_->notices().describe_usage());
  if (!unremarkable) write_exit_report(*job_, run_.exit_report, "rankrun", add);
  if (!result_->retry_decision().empty() && run_.notices != Notices::kNone)
    add(message_line("rankrun", result_->retry_decision()));
  if (!job_->result() && !result_->message().empty()) {
    add(message_line("rankrun", result_->message()));
  }
  if (!write_failure_.empty()) {
    if (result_->message() != write_failure_) add(message_line("rankrun", write_failure_));
    fail(write_failure_);
  }

  v1::JobResult own;
  if (!job_->result()) {
    const auto reason_of = [&](uint32_t node) -> std::string_view {
      const JobRecord::NodeState& state = job_->node(node);
      if (state.done || state.output_end) return state.output_loss;
      return "rankrun has left before the end";
    };
    add_output_losses(*job_, reason_of, own);
  }
  const RankSet undelivered = display_.undelivered_ranks();
  if (cut_by_signal) {
    add_output_loss(*job_, undelivered,
                    "it had not been read when rankrun ended on " + signal_name(*cut_by_signal),
                    own);
  } else if (!write_failure_.empty()) {
    add_output_loss(*job_, undelivered, "it could not be written", own);
  }
  write_output_losses(own, "rankrun", add);
  if (!cut_by_signal && write_failure_.empty()) {
    add_output_loss(*job_, undelivered, "its reader has gone", own);
  }
  if (!unremarkable) add(attempt_->describe_last_words());
  result_->mutable_lost_output()->MergeFrom(own.lost_output());
  // If a signal cut the output short, a document on stdout is incomplete too.
  const bool is_short = !own.lost_output().empty() || (cut_by_signal && run_.reports.document);
  if (exit_code() == 0 && (is_short || reader_gone_)) {
    result_->set_exit_code(kExitSignalBase + cut_by_signal.value_or(SIGPIPE));
  }
  return text;
}

std::string JobEnding::write_report() {
  if (run_.reports.file.empty()) return {};
  const Result<> written =
      write_report_file(run_.reports.file, *job_, result_, context_.topology_of);
  if (written) return {};
  fail(written.error().message);
  return message_line("rankrun", written.error().message);
}

}  // namespace rankd
