#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "lib/base/loop/worker.h"
#include "lib/cli/options/invocation.h"
#include "lib/session/attempt/attempt_display.h"
#include "lib/session/run/standard_output.h"

namespace rankd {

// Writes all of rankrun's output during a sweep, in order, on a worker thread that it owns. No line
// mixes the text of two tasks, and on a terminal the progress line stays at the bottom. Call its
// methods only on the loop's thread, where its callbacks run too.
class SweepDisplay final : public AttemptDisplay {
 public:
  SweepDisplay(Loop& loop, const Invocation& run, StandardOutput::OnFailure on_failure);

  void open(const JobRecord& job) override;
  void write_output(const JobRecord& job, std::string batch, Task on_written) override;
  void end_lines(const JobRecord& job, RankSet ranks) override;
  void write_text(std::string text) override;

  // Says that the task's attempt will write no more, and writes the lines that were held back for
  // it.
  void close_task(uint32_t task, Task on_written);
  bool shows_progress() const { return shows_progress_; }
  void set_progress(std::string line);
  // Removes the progress line, and ends the document if there is one, with the fields that
  // `describe` adds on the display's thread.
  void finish(std::function<void(Markup&)> describe, Task on_written);

 private:
  struct TaskLines {
    PatternFacts facts;
    std::optional<LineMerger> merger;
  };

  // These run on the worker.
  void write(int fd, std::optional<uint32_t> task, std::string_view bytes);
  std::optional<uint32_t>& open_line_of(int fd);
  void hide_progress();

  Loop& loop_;
  const LineStyle style_;
  const bool is_one_file_;
  const bool shows_progress_;

  // Only the worker uses these members.
  StandardOutput output_;
  std::map<uint32_t, TaskLines> tasks_;
  std::optional<DocumentWriter> document_;
  // For stdout and stderr, the task that has left a line open.
  std::array<std::optional<uint32_t>, 2> open_lines_;
  bool is_progress_shown_ = false;

  Worker worker_;
};

}  // namespace rankd
