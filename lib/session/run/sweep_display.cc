#include "lib/session/run/sweep_display.h"

#include <unistd.h>

#include "lib/base/core/text.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/surroundings.h"
#include "lib/base/os/terminal.h"
#include "lib/net/channel/output_batch.h"

namespace rankd {

SweepDisplay::SweepDisplay(Loop& loop, const Invocation& run,
                           std::function<void(int, const Error&)> on_failure)
    : loop_(loop),
      on_failure_(std::move(on_failure)),
      style_(run.lines),
      is_one_file_(output_streams_are_one_file()),
      shows_progress_(isatty(STDERR_FILENO) != 0) {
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

void SweepDisplay::write_or_fail(int fd, std::string_view bytes) {
  if (write_all(fd, bytes) || std::exchange(has_failed_, true)) return;
  loop_.post([this, fd, error_number = errno] {
    const char* what = fd == STDOUT_FILENO ? "cannot write to stdout" : "cannot write to stderr";
    on_failure_(error_number, system_failure(error_number, what).error());
  });
}

// Without a task, the text is ours, and a sweep is not stopped for it.
void SweepDisplay::write(int fd, std::optional<uint32_t> task, std::string_view bytes) {
  if (bytes.empty()) return;
  hide_progress();
  std::optional<uint32_t>& open = open_line_of(fd);
  if (open && open != task) write_all(fd, "\n");
  open = bytes.ends_with('\n') ? std::nullopt : task;
  if (task) {
    write_or_fail(fd, bytes);
  } else {
    write_all(fd, bytes);
  }
}

void SweepDisplay::open_task(uint32_t task, const v1::Plan& plan) {
  worker_.post([this, task,
                facts = style_.tag == TagStyle::kPattern ? PatternFacts(plan, wall_ns())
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

void SweepDisplay::write_output(uint32_t task, std::string batch, Task on_written) {
  worker_.post([this, task, batch = std::move(batch), done = std::move(on_written)]() mutable {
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

void SweepDisplay::close_task(uint32_t task, Task on_written) {
  worker_.post([this, task, done = std::move(on_written)]() mutable {
    if (const auto entry = tasks_.extract(task)) entry.mapped().merger->end_all_lines();
    // Its next attempt starts a line of its own.
    for (std::optional<uint32_t>& open : open_lines_) {
      if (open == task && !document_) open = UINT32_MAX;
    }
    loop_.post(std::move(done));
  });
}

void SweepDisplay::write_text(std::string text) {
  if (text.empty()) return;
  worker_.post([this, text = std::move(text)] { write(STDERR_FILENO, std::nullopt, text); });
}

void SweepDisplay::say(std::string_view message) { write_text(message_line("rankrun", message)); }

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
