#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "lib/base/loop/worker.h"
#include "lib/cli/options/invocation.h"
#include "lib/session/attempt/attempt_display.h"
#include "lib/session/run/output_files.h"
#include "lib/session/run/standard_output.h"

namespace rankd {

// Everything that rankrun writes while a job runs, in order, on a thread of its own: a reader that
// stalls blocks that thread, and never the loop that handles signals. Callbacks come on the loop.
class JobDisplay final : public AttemptDisplay {
 public:
  JobDisplay(Loop& loop, const Invocation& run, StandardOutput::OnFailure on_failure);

  void open(const JobRecord& job) override;
  void write_output(const JobRecord& job, std::string batch, Task on_written) override;
  void end_lines(const JobRecord& job, RankSet ranks) override;
  void write_text(std::string text) override;

  // As in LineMerger.
  void set_prompting_ranks(RankSet ranks);
  // While our terminal is raw for rank 0, every other line needs a carriage return.
  void set_raw_terminal(bool is_raw);
  // No more output will come. Writes what is held back.
  void drain(Task on_written);

  // The ranks of which some output has met a failed write, or may not be written yet.
  RankSet undelivered_ranks() const;

  // Ends the document, if there is one. The record must not change any more.
  void finish(const JobRecord& job, v1::JobResult result, Task on_written);

 private:
  // What has become of some output on the worker.
  struct Delivery {
    RankSet held;
    RankSet dropped;
  };

  // On the worker.
  void deliver(const v1::Output& label, std::string_view data, Delivery& delivery);
  void write(int fd, std::string_view bytes);
  bool needs_carriage_returns(int fd) const;
  void check_files(const Result<>& written);

  Loop& loop_;
  bool uses_patterns_;

  // The loop's alone.
  std::deque<std::shared_ptr<const std::string>> unwritten_;
  Delivery so_far_;

  // The worker's alone.
  StandardOutput output_;
  PatternFacts job_;
  LineMerger merger_;
  OutputFiles files_;
  bool files_failed_ = false;
  std::optional<DocumentWriter> document_;
  uint64_t dropped_writes_ = 0;
  bool is_raw_ = false;
  bool is_passing_rank_0_ = false;

  Worker worker_;
};

}  // namespace rankd
