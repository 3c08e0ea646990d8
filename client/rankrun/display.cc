#include "client/rankrun/display.h"

#include <sys/stat.h>
#include <unistd.h>

#include "rankd/wire/shepherd.pb.h"

namespace rankd {
namespace {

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
      merger_(run.lines, streams_share_a_file(), [this](v1::Stream stream, std::string_view bytes) {
        write(stream == v1::STREAM_STDOUT ? STDOUT_FILENO : STDERR_FILENO, bytes);
      }) {
  if (!run.reports.document) return;
  document_.emplace(*run.reports.document,
                    [this](std::string_view bytes) { write(STDOUT_FILENO, bytes); });
}

void Display::write(int fd, std::string_view bytes) {
  if (failed_.at(fd) || write_all(fd, bytes)) return;
  const int error_number = errno;
  failed_.at(fd) = true;
  loop_.post([this, fd, error_number] {
    const char* what = fd == STDOUT_FILENO ? "cannot write to stdout" : "cannot write to stderr";
    on_failure_(error_number, system_failure(error_number, what).error());
  });
}

void Display::write_output(std::string batch, Task on_written) {
  worker_.post([this, bytes = std::move(batch), on_written = std::move(on_written)]() mutable {
    wire::OutputBatch parsed;
    if (!parsed.ParseFromString(bytes)) parsed.Clear();
    for (const v1::Output& output : parsed.output()) {
      if (document_) {
        document_->write(output);
      } else {
        merger_.write(output);
      }
    }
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
