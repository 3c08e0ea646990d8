#include "lib/report/report_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "lib/base/core/text.h"
#include "lib/base/os/deadline.h"
#include "lib/base/os/process.h"
#include "lib/report/html_report.h"

namespace rankd {
namespace {

// The regular file that `path` leads to or would make. Nothing for any other kind of file, and for
// a name such as /dev/stderr, which stands for an open descriptor.
std::optional<std::filesystem::path> find_regular_file(std::filesystem::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int links = 0; links < kMostLinks; ++links) {
    struct statfs folder{};
    if (statfs((path.parent_path() / ".").c_str(), &folder) == 0 &&
        folder.f_type == PROC_SUPER_MAGIC) {
      break;
    }
    using enum std::filesystem::file_type;
    const std::filesystem::file_type type = std::filesystem::symlink_status(path, error).type();
    if (path.has_filename() && (type == regular || type == not_found)) return path;
    if (type != symlink) break;
    path = path.parent_path() / std::filesystem::read_symlink(path, error);
  }
  return std::nullopt;
}

// How long to wait for a pipe's reader, which may have been started at the same time as this
// process.
constexpr int64_t kReaderWaitMs = 1000;

// The descriptor does not block.
Result<Fd> open_in_place(const std::string& path, int flags) {
  for (Deadline deadline(kReaderWaitMs);;) {
    Fd file(open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC | flags, 0666));
    if (file) return file;
    if (errno != ENXIO) return fail_errno("cannot open {}", path);
    if (!deadline.back_off()) return fail("cannot open {}: no process reads it", path);
  }
}

// A signal that ends a program also ends the wait for a reader that has stalled.
bool write_unless_interrupted(const Fd& file, std::string_view data) {
  sigset_t held;
  sigfillset(&held);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) sigdelset(&held, signal);
  while (!data.empty()) {
    pollfd writable{.fd = file.get(), .events = POLLOUT};
    if (const ssize_t count = write(file.get(), data.data(), data.size()); count >= 0) {
      data.remove_prefix(count);
    } else if (errno != EAGAIN || ppoll(&writable, 1, nullptr, &held) < 0) {
      return false;
    }
  }
  return true;
}

// A temporary file beside `target`, which is renamed over the target once it is complete.
class Replacement {
 public:
  explicit Replacement(const std::filesystem::path& target)
      : target_(target), path_(target.parent_path() / (".rankrun-" + random_hex(8))) {
    file_ = Fd(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    // Keep the old file's mode, which may be what stops others from reading the job's arguments.
    if (struct stat old{}; file_ && stat(target.c_str(), &old) == 0) {
      fchmod(file_.get(), old.st_mode & 0777);
    }
  }
  Replacement(const Replacement&) = delete;
  ~Replacement() {
    if (file_) unlink(path_.c_str());
  }

  // Empty if no file could be created in the folder.
  const Fd& file() const { return file_; }
  bool replace_it() {
    if (rename(path_.c_str(), target_.c_str()) != 0) return false;
    file_ = Fd();
    return true;
  }

 private:
  std::filesystem::path target_;
  std::filesystem::path path_;
  Fd file_;
};

}  // namespace

bool is_html_report(std::string_view path) { return to_lower(path).ends_with(".html"); }

bool is_csv_report(std::string_view path) { return to_lower(path).ends_with(".csv"); }

Result<Fd> check_report_file(const std::string& path) {
  Result<Fd> old = open_in_place(path, 0);
  if (old) return old;
  const std::optional<std::filesystem::path> target = find_regular_file(path);
  if (old.error().kind != ErrorKind::kNotFound || !target) return old;
  if (!Replacement(*target).file()) return fail_errno("cannot open {}", path);
  return Fd();
}

Result<> write_report_file(const std::string& path, const JobRecord& job,
                           std::string_view failure) {
  return write_report_file(path, job, result_with_failure(job, failure));
}

Result<> write_report_file(const std::string& path, const JobRecord& job,
                           const std::optional<v1::JobResult>& result,
                           const TopologyLookup& topology_of) {
  return write_report_file(
      path, {.page = [&] { return html_report(job, result, topology_of); },
             .document = [&](DocumentWriter& writer) { writer.finish(job, result); }});
}

Result<> write_report_file(const std::string& path, const ReportContent& content) {
  if (is_csv_report(path) && !content.table) return {};
  const auto write_to = [&](const Fd& file) {
    Result<> written;
    const TextSink sink = [&](std::string_view piece) {
      if (written && !write_unless_interrupted(file, piece)) {
        written = fail_errno("cannot write the report {}", path);
      }
    };
    if (is_html_report(path)) {
      sink(content.page());
    } else if (is_csv_report(path)) {
      content.table(sink);
    } else {
      const bool xml = to_lower(path).ends_with(".xml");
      DocumentWriter writer(xml ? DocumentFormat::kXml : DocumentFormat::kJson, sink);
      content.document(writer);
    }
    return written;
  };
  // A rename would also replace a file that its owner has made read-only.
  const bool is_protected = access(path.c_str(), W_OK) != 0 && errno != ENOENT;
  if (const auto target = find_regular_file(path); target && !is_protected) {
    if (Replacement replacement(*target); replacement.file()) {
      RANKD_TRY(write_to(replacement.file()));
      if (replacement.replace_it()) return {};
    } else if (errno == ENOSPC || errno == EDQUOT) {
      return fail_errno("cannot write the report {}", path);
    }
  }
  return write_to(RANKD_TRY(open_in_place(path, O_CREAT | O_TRUNC)));
}

}  // namespace rankd
