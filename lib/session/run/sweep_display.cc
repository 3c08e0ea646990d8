#include "lib/session/run/sweep_display.h"

#include <unistd.h>

#include "lib/base/core/text.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/surroundings.h"
#include "lib/base/os/terminal.h"
#include "lib/net/channel/output_batch.h"

namespace rankd {
namespace {

uint32_t task_of(const JobRecord& job) { return job.spec().task().index(); }

}  // namespace

SweepDisplay::SweepDisplay(Loop& loop, const Invocation& run, StandardOutput::OnFailure on_failure)
    : loop_(loop),
      style_(run.lines),
      is_one_file_(output_streams_are_one_file()),
      shows_progress_(isatty(STDERR_FILENO) != 0),
      output_(loop, std::move(on_failure)) {
  if (!run.reports.document) return;
  document_.emplace(*run.reports.document,
                    [this](std::string_view bytes) { write(STDOUT_FILENO, 0, bytes); });
}

std::optional<uint32_t>& SweepDisplay::open_line_of(int fd) {
  return open_lines_[is_one_file_ || fd == STDOUT_FILENO ? 0 : 1];
}

void SweepDisplay::hide_progress() {
  if (std::exchange(is_progress_shown_, false)) write_all(STDERR_FILENO, "\r\x1b[K");
}

// Text without a task is rankrun's own, and a failure to write it does not stop the sweep.
void SweepDisplay::write(int fd, std::optional<uint32_t> task, std::string_view bytes) {
  if (bytes.empty()) return;
  hide_progress();
  std::optional<uint32_t>& owner = open_line_of(fd);
  if (owner && owner != task) write_all(fd, "\n");
  owner = bytes.ends_with('\n') ? std::nullopt : task;
  if (task) {
    output_.write(fd, bytes);
  } else {
    write_all(fd, bytes);
  }
}

void SweepDisplay::open(const JobRecord& job) {
  worker_.post([this, task = task_of(job),
                facts = style_.tag == TagStyle::kPattern ? PatternFacts(job.plan(), wall_ns())
                                                         : PatternFacts()] {
    TaskLines& lines = tasks_[task];
    lines.facts = facts;
    LineStyle style = style_;
    style.task = task;
    lines.merger.emplace(
        std::move(style), is_one_file_, [this, task](v1::Stream stream, std::string_view bytes) {
          write(stream == v1::STREAM_STDOUT ? STDOUT_FILENO : STDERR_FILENO, task, bytes);
        });
    lines.merger->describe_job(lines.facts);
  });
}

void SweepDisplay::write_output(const JobRecord& job, std::string batch, Task on_written) {
  worker_.post([this, task = task_of(job), batch = std::move(batch),
                done = std::move(on_written)]() mutable {
    for_each_output(batch, [&](const v1::Output& label, std::string_view data) {
      if (!document_) {
        tasks_.at(task).merger->write(label, data);
      } else if (!data.empty()) {
        v1::Output output = label;
        output.set_data(data.data(), data.size());
        document_->write(output, task);
      }
    });
    loop_.post(std::move(done));
  });
}

void SweepDisplay::end_lines(const JobRecord& job, RankSet ranks) {
  worker_.post([this, task = task_of(job), ranks = std::move(ranks)] {
    tasks_.at(task).merger->end_lines(ranks);
  });
}

void SweepDisplay::close_task(uint32_t task, Task on_written) {
  worker_.post([this, task, done = std::move(on_written)]() mutable {
    if (const auto entry = tasks_.extract(task)) entry.mapped().merger->end_all_lines();
    // Make the task's next attempt start on a new line.
    for (std::optional<uint32_t>& owner : open_lines_) {
      if (owner == task && !document_) owner = UINT32_MAX;
    }
    loop_.post(std::move(done));
  });
}

void SweepDisplay::write_text(std::string text) {
  if (text.empty()) return;
  worker_.post([this, text = std::move(text)] { write(STDERR_FILENO, std::nullopt, text); });
}

void SweepDisplay::set_progress(std::string line) {
  worker_.post([this, line = std::move(line)] {
    // A job in the background must not draw over its shell's prompt.
    const pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (open_line_of(STDERR_FILENO) || (foreground > 0 && foreground != getpgrp())) return;
    is_progress_shown_ = true;
    write_all(STDERR_FILENO,
              "\r" + line.substr(0, window_of(STDERR_FILENO).columns - 1) + "\x1b[K");
  });
}

void SweepDisplay::finish(std::function<void(Markup&)> describe, Task on_written) {
  worker_.post([this, describe = std::move(describe), done = std::move(on_written)]() mutable {
    hide_progress();
    if (document_) document_->finish_with(describe);
    loop_.post(std::move(done));
  });
}

}  // namespace rankd
