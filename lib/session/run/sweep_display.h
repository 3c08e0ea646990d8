#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "lib/base/loop/worker.h"
#include "lib/cli/options/invocation.h"

namespace rankd {

// Everything that rankrun writes during a sweep, in order, on a thread of its own. No line holds
// text of two tasks, and on a terminal the progress stays below the rest. Callbacks come on the
// loop.
class SweepDisplay {
 public:
  // `on_failure` gets the errno of the first failed write of the tasks' output.
  SweepDisplay(Loop& loop, const Invocation& run,
               std::function<void(int, const Error&)> on_failure);

  // The task's job has its plan. It comes before any of its output.
  void open_task(uint32_t task, const v1::Plan& plan);
  // Takes an OutputBatch.
  void write_output(uint32_t task, std::string batch, Task on_written);
  // No more of its output will come. Writes what is held back.
  void close_task(uint32_t task, Task on_written);

  // Text of our own for stderr, in whole lines.
  void write_text(std::string text);
  void say(std::string_view message);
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

  // On the worker.
  void write(int fd, std::optional<uint32_t> task, std::string_view bytes);
  void write_or_fail(int fd, std::string_view bytes);
  std::optional<uint32_t>& open_line_of(int fd);
  void hide_progress();

  Loop& loop_;
  std::function<void(int, const Error&)> on_failure_;
  const LineStyle style_;
  const bool is_one_file_;
  const bool shows_progress_;

  // The worker's alone.
  std::map<uint32_t, TaskLines> tasks_;
  std::optional<DocumentWriter> document_;
  // For stdout and stderr, the task that has left a line open.
  std::array<std::optional<uint32_t>, 2> open_lines_;
  bool is_progress_shown_ = false;
  bool has_failed_ = false;

  Worker worker_;
};

}  // namespace rankd
