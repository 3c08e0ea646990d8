#pragma once

#include <functional>
#include <optional>
#include <string>

#include "client/rankrun/command_line.h"
#include "lib/loop/worker.h"

namespace rankd {

// Everything that rankrun writes while a job runs, in order, on a thread of its own: a reader that
// stalls blocks that thread, and never the loop that handles signals. Callbacks come on the loop.
class Display {
 public:
  // `on_failure` gets the errno of the first failed write. That stream is dropped from then on.
  Display(Loop& loop, const Invocation& run, std::function<void(int, const Error&)> on_failure);

  // The job has its plan. It comes before any output.
  void set_layout(const JobRecord& job);
  // Takes an OutputBatch.
  void write_output(std::string batch, Task on_written);
  // Text of our own for stderr, in whole lines.
  void write_text(std::string text);
  // One sentence, after the program's name.
  void say(std::string_view message);

  // Ends the document, if there is one. The record must not change any more.
  void finish(const JobRecord& job, std::string failure, Task on_written);

 private:
  // On the worker.
  void write(int fd, std::string_view bytes);
  void check_files(const Result<>& written);

  Loop& loop_;
  std::function<void(int, const Error&)> on_failure_;
  bool uses_patterns_;
  // The worker's alone.
  PatternFacts job_;
  LineMerger merger_;
  OutputFiles files_;
  bool files_failed_ = false;
  std::optional<DocumentWriter> document_;
  std::array<bool, 3> failed_{};
  std::array<bool, 3> widened_{};
  Worker worker_;
};

}  // namespace rankd
