#include "lib/controller/store/accounting_writer.h"

#include <fcntl.h>
#include <google/protobuf/util/json_util.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>
#include <memory>
#include <ranges>

#include "lib/base/core/text.h"
#include "lib/base/core/time.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

std::string to_line(const wire::Account& account) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string line;
  std::ignore = google::protobuf::util::MessageToJsonString(account, &line, options);
  return line + "\n";
}

// Each line starts with its job's number.
std::optional<uint64_t> job_of_line(std::string_view line) {
  constexpr std::string_view kBeforeNumber = R"({"job":")";
  if (!line.starts_with(kBeforeNumber)) return std::nullopt;
  line.remove_prefix(kBeforeNumber.size());
  return parse_number<uint64_t>(line.substr(0, line.find('"')));
}

// Whether this is what a crash or a full disk leaves of a line. A file system may leave zeros.
bool is_torn(const std::string& rest) {
  constexpr std::string_view kStart = R"({"job":)";
  const std::string_view written = std::string_view(rest).substr(0, rest.find('\0'));
  wire::Account whole;
  return kStart.starts_with(written.substr(0, kStart.size())) &&
         !google::protobuf::util::JsonStringToMessage(rest, &whole).ok();
}

// Makes the file end with a whole line.
Result<> mend_end(const Fd& file, const std::string& path) {
  constexpr off_t kTailBytes = 16 << 20;
  const off_t start = std::max<off_t>(lseek(file.get(), 0, SEEK_END) - kTailBytes, 0);
  lseek(file.get(), start, SEEK_SET);
  const std::string tail = RANKD_TRY(read_to_end(file.get(), path));
  const size_t kept = tail.rfind('\n') + 1;
  if (kept == tail.size()) return {};
  if (is_torn(tail.substr(kept)) ? ftruncate(file.get(), start + static_cast<off_t>(kept)) != 0
                                 : !write_all(file.get(), "\n"))
    return fail_errno("cannot write {}", path);
  return {};
}

// Gives each whole line of a file that is plain or compressed with gzip.
Result<> read_whole_lines(const std::string& path,
                          const std::function<void(std::string_view)>& on_line) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) return fail_errno("cannot read {}", path);
  constexpr int kPieceBytes = 4096;
  std::array<char, kPieceBytes> piece;
  for (std::string line; gzgets(file.get(), piece.data(), kPieceBytes) != nullptr;) {
    line += piece.data();
    if (!line.ends_with('\n')) continue;
    on_line(line);
    line.clear();
  }
  int error = Z_OK;
  gzerror(file.get(), &error);
  if (error == Z_ERRNO) return fail_errno("cannot read {}", path);
  return {};
}

// Controllers that share a file take turns at it. A file system may have no locks.
Result<> lock_for_writing(const Fd& file, const std::string& path) {
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return {};
  return fail_as(ErrorKind::kBusy, "another process holds {}", path);
}

}  // namespace

void AccountingWriter::move_to(std::string path) {
  path_ = std::move(path);
  name_.clear();
  left_.reset();
}

Result<std::string> AccountingWriter::name() {
  constexpr size_t kNameBytes = 16;
  if (!name_.empty()) return name_;
  std::filesystem::path path(path_);
  path.replace_filename(fmt::format(".{}.id", path.filename().string()));
  const Fd file = RANKD_TRY(open_file(path, O_RDWR | O_CREAT | O_APPEND, 0640));
  RANKD_TRY(lock_for_writing(file, path));
  std::string text = RANKD_TRY(read_to_end(file.get(), path));
  if (text.empty()) {
    text = random_hex(kNameBytes) + "\n";
    if (!write_all(file.get(), text) || fsync(file.get()) != 0)
      return fail_errno("cannot write {}", path.string());
  }
  name_ = std::move(text);
  return name_;
}

Result<> AccountingWriter::search_files() {
  // A file server's clock may differ from the controller's.
  constexpr int64_t kMostClockError = 3600;
  if (sought_.empty()) return {};
  const std::string earliest = std::ranges::min(sought_ | std::views::values);
  const auto note = [this](std::string_view line) {
    const auto job = sought_.find(job_of_line(line).value_or(0));
    if (job != sought_.end() && line.contains(fmt::format(R"("submitted":"{}")", job->second)))
      found_.insert(job->first);
  };
  RANKD_TRY(read_whole_lines(path_, note));
  const std::filesystem::path own(path_);
  const std::string stem = own.filename();
  for (const std::string& name : list_directory(own.parent_path())) {
    const std::string path = own.parent_path() / name;
    struct stat status{};
    if (name == stem || !name.starts_with(stem) || stat(path.c_str(), &status) != 0 ||
        !S_ISREG(status.st_mode) ||
        utc_time((status.st_mtime + kMostClockError) * kSecond, 3) < earliest) {
      continue;
    }
    // A rotated file that cannot be read must not stop the accounting.
    std::ignore = read_whole_lines(path, note);
  }
  sought_.clear();
  return {};
}

Result<> AccountingWriter::append(const std::vector<wire::Account>& lines) {
  const Fd file = RANKD_TRY(open_file(path_, O_RDWR | O_CREAT | O_APPEND, 0640));
  RANKD_TRY(lock_for_writing(file, path_));
  const auto state = [&] {
    struct stat status{};
    fstat(file.get(), &status);
    return FileState(status.st_dev, status.st_ino, status.st_size);
  };
  const bool has_changed = std::exchange(left_, std::nullopt) != state();
  if (has_changed) {
    RANKD_TRY(mend_end(file, path_));
    for (const wire::Account& line : lines) sought_[line.job()] = line.submitted();
    RANKD_TRY(search_files());
  }
  std::string text;
  for (const wire::Account& line : lines) {
    if (!found_.contains(line.job())) text += to_line(line);
  }
  if (!write_all(file.get(), text) || fdatasync(file.get()) != 0)
    return fail_errno("cannot write {}", path_);
  // The file may be new.
  if (has_changed) {
    const Result<Fd> folder = open_file(std::filesystem::path(path_).parent_path(), O_RDONLY);
    if (folder) fsync(folder->get());
  }
  for (const wire::Account& line : lines) found_.erase(line.job());
  left_ = state();
  return {};
}

}  // namespace rankd
