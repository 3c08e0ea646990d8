#include "lib/session/run/display.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "lib/base/core/text.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/surroundings.h"
#include "lib/net/channel/output_batch.h"

namespace rankd {
namespace {

constexpr int kUsualPipeBytes = 64 << 10;
constexpr int kWidePipeBytes = 512 << 10;

}  // namespace

Display::Display(Loop& loop, const Invocation& run,
                 std::function<void(int, const Error&)> on_failure)
    : loop_(loop),
      on_failure_(std::move(on_failure)),
      uses_patterns_(run.lines.tag == TagStyle::kPattern || !run.files.empty()),
      merger_(run.lines, output_streams_are_one_file(),
              [this](v1::Stream stream, std::string_view bytes) {
                write(stream == v1::STREAM_STDOUT ? STDOUT_FILENO : STDERR_FILENO, bytes);
              }),
      files_(run.files, run.lines, job_) {
  merger_.describe_job(job_);
  if (isatty(STDOUT_FILENO) != 0) merger_.set_watched(v1::STREAM_STDOUT);
  if (isatty(STDERR_FILENO) != 0) merger_.set_watched(v1::STREAM_STDERR);
  if (!run.reports.document) return;
  document_.emplace(*run.reports.document,
                    [this](std::string_view bytes) { write(STDOUT_FILENO, bytes); });
}

void Display::write(int fd, std::string_view bytes) {
  // Each time that a pipe fills, we and its reader take turns to sleep.
  if (bytes.size() > kUsualPipeBytes && !std::exchange(widened_.at(fd), true) &&
      fcntl(fd, F_GETPIPE_SZ) == kUsualPipeBytes) {
    fcntl(fd, F_SETPIPE_SZ, kWidePipeBytes);
  }
  if (!failed_.at(fd) && write_as_lines(fd, bytes)) return;
  const int error_number = errno;
  ++dropped_writes_;
  if (std::exchange(failed_.at(fd), true)) return;
  loop_.post([this, fd, error_number] {
    const char* what = fd == STDOUT_FILENO ? "cannot write to stdout" : "cannot write to stderr";
    on_failure_(error_number, system_failure(error_number, what).error());
  });
}

bool Display::write_as_lines(int fd, std::string_view bytes) const {
  if (!is_raw_ || is_passing_rank_0_ || isatty(fd) == 0) return write_all(fd, bytes);
  return write_all(fd, fmt::to_string(fmt::join(split(bytes, '\n'), "\r\n")));
}

void Display::set_raw_terminal(bool is_raw) {
  worker_.post([this, is_raw] { is_raw_ = is_raw; });
}

void Display::check_files(const Result<>& written) {
  if (written || std::exchange(files_failed_, true)) return;
  loop_.post([this, error = written.error()] { on_failure_(EIO, error); });
}

void Display::set_layout(const JobRecord& job) {
  if (!uses_patterns_) return;
  worker_.post([this, facts = PatternFacts(job.plan(), wall_ns())]() mutable {
    job_ = std::move(facts);
    check_files(files_.prepare());
  });
}

void Display::set_prompting_ranks(RankSet ranks) {
  worker_.post([this, ranks = std::move(ranks)] { merger_.set_prompting_ranks(ranks); });
}

void Display::end_lines(RankSet ranks) {
  worker_.post([this, ranks = std::move(ranks)] { merger_.end_lines(ranks); });
}

void Display::deliver(const v1::Output& label, std::string_view data, Delivery& delivery) {
  const uint64_t dropped_before = dropped_writes_;
  bool is_held = false;
  if (files_.takes(label.stream()) && !files_failed_) {
    const Result<bool> written = files_.write(label, data);
    is_held = written && !*written;
    check_files(written ? Result<>() : Failure(written.error()));
  }
  if (files_.forwards(label.stream()) && !document_) {
    is_passing_rank_0_ = label.rank() == 0;
    is_held |= !merger_.write(label, data);
    is_passing_rank_0_ = false;
  } else if (files_.forwards(label.stream()) && !data.empty()) {
    v1::Output output = label;
    output.set_data(data.data(), data.size());
    document_->write(output);
  }
  if (is_held) delivery.held.insert(Rank(label.rank()));
  if (dropped_writes_ != dropped_before || (files_.takes(label.stream()) && files_failed_)) {
    delivery.dropped.insert(Rank(label.rank()));
  }
}

void Display::write_output(std::string batch, Task on_written) {
  unwritten_.push_back(std::make_shared<const std::string>(std::move(batch)));
  worker_.post([this, bytes = unwritten_.back(), on_written = std::move(on_written)]() mutable {
    Delivery delivery;
    for_each_output(*bytes, [&](const v1::Output& label, std::string_view data) {
      deliver(label, data, delivery);
    });
    loop_.post([this, delivery = std::move(delivery), done = std::move(on_written)]() mutable {
      unwritten_.pop_front();
      for (const Rank rank : delivery.held) so_far_.held.insert(rank);
      for (const Rank rank : delivery.dropped) so_far_.dropped.insert(rank);
      done();
    });
  });
}

void Display::drain(Task on_written) {
  if (unwritten_.empty() && so_far_.held.empty()) {
    on_written();
    return;
  }
  worker_.post([this, on_written = std::move(on_written)]() mutable {
    if (!files_failed_) check_files(files_.finish());
    merger_.end_all_lines();
    const bool failed = files_failed_ || dropped_writes_ > 0;
    loop_.post([this, failed, done = std::move(on_written)]() mutable {
      if (!failed) so_far_.held = {};
      done();
    });
  });
}

RankSet Display::undelivered_ranks() const {
  RankSet ranks = so_far_.held | so_far_.dropped;
  for (const auto& batch : unwritten_) {
    for_each_output(*batch, [&](const v1::Output& label, std::string_view /*data*/) {
      ranks.insert(Rank(label.rank()));
    });
  }
  return ranks;
}

void Display::write_text(std::string text) {
  worker_.post([this, text = std::move(text)] {
    merger_.close_line();
    // A job is not stopped for a message of ours.
    write_as_lines(STDERR_FILENO, text);
  });
}

void Display::say(std::string_view message) { write_text(message_line("rankrun", message)); }

void Display::finish(const JobRecord& job, v1::JobResult result, Task on_written) {
  worker_.post([this, &job, result = std::move(result), done = std::move(on_written)]() mutable {
    if (document_) document_->finish(job, result);
    loop_.post(std::move(done));
  });
}

void write_unless_stalled(std::string text) {
  constexpr std::chrono::milliseconds kLimit(500);
  std::packaged_task<void()> task([text = std::move(text)] { write_all(STDERR_FILENO, text); });
  const std::future<void> written = task.get_future();
  std::thread(std::move(task)).detach();
  written.wait_for(kLimit);
}

}  // namespace rankd
