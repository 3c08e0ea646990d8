#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "lib/base/loop/worker.h"
#include "lib/cli/options/invocation.h"
#include "lib/session/run/output_files.h"

namespace rankd {

// Everything that rankrun writes while a job runs, in order, on a thread of its own: a reader that
// stalls blocks that thread, and never the loop that handles signals. Callbacks come on the loop.
class Display {
 public:
  // `on_failure` gets the errno of the first failed write. That stream is dropped from then on.
  Display(Loop& loop, const Invocation& run, std::function<void(int, const Error&)> on_failure);

  // The job has its plan. It comes before any output.
  void set_layout(const JobRecord& job);
  // As in LineMerger.
  void set_prompting_ranks(RankSet ranks);
  void end_lines(RankSet ranks);
  // While our terminal is raw for rank 0, every other line needs a carriage return.
  void set_raw_terminal(bool is_raw);
  // Takes an OutputBatch.
  void write_output(std::string batch, Task on_written);
  // No more output will come. Writes what is held back.
  void drain(Task on_written);

  // Some output waits for its reader.
  bool is_writing() const { return !unwritten_.empty(); }
  // The ranks of which some output has met a failed write, or may not be written yet.
  RankSet undelivered_ranks() const;

  // Text of our own for stderr, in whole lines.
  void write_text(std::string text);
  // One sentence, after the program's name.
  void say(std::string_view message);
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
  bool write_as_lines(int fd, std::string_view bytes) const;
  void check_files(const Result<>& written);

  Loop& loop_;
  std::function<void(int, const Error&)> on_failure_;
  bool uses_patterns_;

  // The loop's alone.
  std::deque<std::shared_ptr<const std::string>> unwritten_;
  Delivery so_far_;

  // The worker's alone.
  PatternFacts job_;
  LineMerger merger_;
  OutputFiles files_;
  bool files_failed_ = false;
  std::optional<DocumentWriter> document_;
  std::array<bool, 3> failed_{};
  std::array<bool, 3> widened_{};
  uint64_t dropped_writes_ = 0;
  bool is_raw_ = false;
  bool is_passing_rank_0_ = false;

  Worker worker_;
};

// Writes to stderr past a Display that is blocked. If stderr is blocked too, it gives up shortly.
void write_unless_stalled(std::string text);

}  // namespace rankd
