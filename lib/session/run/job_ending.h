#pragma once

#include <optional>
#include <string>

#include "lib/base/loop/loop.h"
#include "lib/model/job/job_record.h"
#include "lib/session/attempt/job_attempt.h"
#include "lib/session/run/job_display.h"

namespace rankd {

// rankrun's last steps for a single job. It writes the rest of the output, and only then decides
// the exit code, tells the user and writes the reports. So the code is 0 only if every byte was
// delivered. Use it only on the loop's thread. It calls RunContext::on_done when it has finished.
class JobEnding {
 public:
  JobEnding(const RunContext& context, JobDisplay& display)
      : context_(context), run_(context.run), display_(display) {}

  // Call this when the job has ended, or rankrun has stopped waiting for it and `result` says why.
  // The record must not change any more.
  void begin(const JobAttempt& attempt, v1::JobResult result);
  // Stops waiting for the reader of the output, because rankrun has received this signal.
  void cut_short(int signal);

  // This and note_write_failure() may be called before or after begin().
  void note_reader_gone();
  // Returns whether this is the first write to fail.
  bool note_write_failure(const std::string& message);

  int exit_code() const { return result_->exit_code(); }

 private:
  void fail(const std::string& message);
  // Each returns the text to write to stderr.
  std::string settle_result(std::optional<int> cut_by_signal);
  std::string write_report();

  const RunContext& context_;
  const Invocation& run_;
  JobDisplay& display_;
  // The last attempt, and its record.
  const JobRecord* job_ = nullptr;
  const JobAttempt* attempt_ = nullptr;
  std::optional<v1::JobResult> result_;
  bool settled_ = false;
  bool reader_gone_ = false;
  std::string write_failure_;
};

}  // namespace rankd
