#include "client/rankrun/display.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/channel/output_batch.h"
#include "lib/os/clock.h"

namespace rankd {
namespace {

constexpr int kUsualPipeBytes = 64 << 10;
constexpr int kWidePipeBytes = 512 << 10;

bool streams_share_a_file() {
  struct stat out{};
  struct stat err{};
  return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
         out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

}  // namespace

Display::Display(Loop& loop, const Invocation& run,
                 std::function<void(int, const Error&)> on_failure)
    : loop_(loop),
      on_failure_(std::move(on_failure)),
      uses_patterns_(run.lines.tag == TagStyle::kPattern || !run.files.empty()),
      merger_(run.lines, streams_share_a_file(),
              [this](v1::Stream stream, std::string_view bytes) {
                write(stream == v1::STREAM_STDOUT ? STDOUT_FILENO : STDERR_FILENO, bytes);
              }),
      files_(run.files, run.lines, job_) {
  merger_.describe_job(job_);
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
  if (failed_.at(fd) || write_all(fd, bytes)) return;
  const int error_number = errno;
  failed_.at(fd) = true;
  loop_.post([this, fd, error_number] {
    const char* what = fd == STDOUT_FILENO ? "cannot write to stdout" : "cannot write to stderr";
    on_failure_(error_number, system_failure(error_number, what).error());
  });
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

void Display::write_output(std::string batch, Task on_written) {
  worker_.post([this, bytes = std::move(batch), on_written = std::move(on_written)]() mutable {
    for_each_output(bytes, [this](const v1::Output& label, std::string_view data) {
      if (files_.takes(label.stream()) && !files_failed_) check_files(files_.write(label, data));
      if (!files_.forwards(label.stream())) return;
      if (document_) {
        v1::Output output = label;
        output.set_data(data.data(), data.size());
        document_->write(output);
      } else {
        merger_.write(label, data);
      }
    });
    loop_.post(std::move(on_written));
  });
}

void Display::write_text(std::string text) {
  worker_.post([this, text = std::move(text)] {
    merger_.close_line();
    // A job is not stopped for a message of ours.
    write_all(STDERR_FILENO, text);
  });
}

void Display::say(std::string_view message) { write_text(fmt::format("rankrun: {}\n", message)); }

void Display::finish(const JobRecord& job, std::string failure, Task on_written) {
  worker_.post([this, &job, failure = std::move(failure), done = std::move(on_written)]() mutable {
    if (document_) document_->finish(job, failure);
    loop_.post(std::move(done));
  });
}

}  // namespace rankd
