#pragma once

#include <optional>
#include <string>

#include "lib/base/loop/loop.h"
#include "lib/model/job/job_record.h"
#include "lib/session/attempt/job_attempt.h"
#include "lib/session/run/job_display.h"

namespace rankd {

// rankrun's last steps: it writes the rest of the output, and only then decides its exit code,
// tells the user and writes the reports. So the code is 0 only if every byte was delivered. It
// stops the loop when it is through.
class JobEnding {
 public:
  JobEnding(const RunContext& context, JobDisplay& display)
      : context_(context), run_(context.run), display_(display) {}

  // The job has ended, or rankrun leaves it and `result` says why. The record must not change any
  // more.
  void begin(const JobAttempt& attempt, v1::JobResult result);
  // Waits no longer for the reader of the output, because of this signal.
  void cut_short(int signal);

  // Either may come before or after begin().
  void note_reader_gone();
  // Returns whether it is the first.
  bool note_write_failure(const std::string& message);

  int exit_code() const { return result_->exit_code(); }

 private:
  void fail(const std::string& message);
  // Each gives the text for stderr.
  std::string settle_result(std::optional<int> cut_by_signal);
  std::string write_report();

  const RunContext& context_;
  const Invocation& run_;
  JobDisplay& display_;
  // Both are those of the last attempt.
  const JobRecord* job_ = nullptr;
  const JobNotices* notices_ = nullptr;
  std::optional<v1::JobResult> result_;
  bool settled_ = false;
  bool reader_gone_ = false;
  std::string write_failure_;
};

}  // namespace rankd
