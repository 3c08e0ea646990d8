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

// Writes all of rankrun's output while a single job runs, in order, on a worker thread that it
// owns. A stalled reader thus blocks the worker, and never the loop that handles signals. Call its
// methods only on the loop's thread, where its callbacks run too.
class JobDisplay final : public AttemptDisplay {
 public:
  JobDisplay(Loop& loop, const Invocation& run, StandardOutput::OnFailure on_failure);

  void open(const JobRecord& job) override;
  void write_output(const JobRecord& job, std::string batch, Task on_written) override;
  void end_lines(const JobRecord& job, RankSet ranks) override;
  void write_text(std::string text) override;

  // As in LineMerger.
  void set_prompting_ranks(RankSet ranks);
  // Says whether rankrun's terminal is in raw mode for rank 0. If so, all other lines need a
  // carriage return.
  void set_raw_terminal(bool is_raw);
  // Says that no more output will come, and writes what is held back.
  void drain(Task on_written);

  // The ranks that have output which could not be written, or may not have been written yet.
  RankSet undelivered_ranks() const;

  // Ends the document, if there is one. The record must not change any more.
  void finish(const JobRecord& job, v1::JobResult result, Task on_written);

 private:
  // The ranks whose output the worker has held back or dropped.
  struct Delivery {
    RankSet held;
    RankSet dropped;
  };

  // These run on the worker.
  void deliver(const v1::Output& label, std::string_view data, Delivery& delivery);
  void write(int fd, std::string_view bytes);
  bool needs_carriage_returns(int fd) const;
  void check_files(const Result<>& written);

  Loop& loop_;
  bool uses_patterns_;

  // Only the loop's thread uses these members.
  std::deque<std::shared_ptr<const std::string>> unwritten_;
  Delivery so_far_;

  // Only the worker uses these members.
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
