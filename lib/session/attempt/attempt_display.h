#pragma once

#include <string>
#include <string_view>

#include "lib/base/core/text.h"
#include "lib/base/loop/loop.h"
#include "lib/model/job/job_record.h"

namespace rankd {

// Where an attempt sends its ranks' output and rankrun's messages about it. A single job and a
// sweep lay these out differently. No method blocks, and callbacks come on the loop.
class AttemptDisplay {
 public:
  virtual ~AttemptDisplay() = default;

  // Called when the job has its plan, before any of its output.
  virtual void open(const JobRecord& job) = 0;
  // `batch` is a serialized OutputBatch.
  virtual void write_output(const JobRecord& job, std::string batch, Task on_written) = 0;
  // These ranks will write no more, so their unfinished lines need not be held back.
  virtual void end_lines(const JobRecord& job, RankSet ranks) = 0;
  // Writes whole lines of rankrun's own to stderr.
  virtual void write_text(std::string text) = 0;

  // Writes one sentence to stderr, after the program's name.
  void say(std::string_view message) { write_text(message_line("rankrun", message)); }
};

}  // namespace rankd
