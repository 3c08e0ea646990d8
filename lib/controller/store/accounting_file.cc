#include "lib/controller/store/accounting_file.h"

#include <fcntl.h>
#include <google/protobuf/util/json_util.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"

namespace rankd {
namespace {

// Lines gather for this long, so that a busy cluster syncs the file seldom.
constexpr std::chrono::milliseconds kGatherGap(200);
constexpr std::chrono::seconds kWriteRetryGap(2);

std::string to_line(const wire::Account& account) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string line;
  std::ignore = google::protobuf::util::MessageToJsonString(account, &line, options);
  return line + "\n";
}

// Each line starts with its job's number.
std::string_view job_of_line(std::string_view line) { return line.substr(0, line.find(',')); }

// Whether this is what a crash or a full disk leaves of a line. A file system may leave zeros.
bool is_torn(const std::string& rest) {
  constexpr std::string_view kStart = R"({"job":)";
  const std::string_view written = std::string_view(rest).substr(0, rest.find('\0'));
  wire::Account whole;
  return kStart.starts_with(written.substr(0, kStart.size())) &&
         !google::protobuf::util::JsonStringToMessage(rest, &whole).ok();
}

// Makes the file end with a whole line, and gives about its last `bytes`.
Result<std::string> mend_end(const Fd& file, const std::string& path, size_t bytes) {
  const off_t start =
      std::max<off_t>(lseek(file.get(), 0, SEEK_END) - static_cast<off_t>(bytes), 0);
  lseek(file.get(), start, SEEK_SET);
  std::string tail = RANKD_TRY(read_to_end(file.get(), path, 2 * bytes));
  const size_t whole = tail.rfind('\n') + 1;
  if (whole == tail.size()) return tail;
  const bool is_cut = is_torn(tail.substr(whole));
  if (is_cut ? ftruncate(file.get(), start + static_cast<off_t>(whole)) != 0
             : !write_all(file.get(), "\n"))
    return fail_errno("cannot write {}", path);
  if (is_cut) tail.resize(whole);
  return tail;
}

Result<> append_lines(const std::string& path, const std::vector<wire::Account>& accounts,
                      bool in_doubt) {
  constexpr size_t kSlack = 1 << 20;
  std::vector<std::string> lines;
  size_t bytes = 0;
  for (const wire::Account& account : accounts)
    bytes += lines.emplace_back(to_line(account)).size();
  const Fd file = RANKD_TRY(open_file(path, O_RDWR | O_CREAT | O_APPEND, 0640));
  const bool is_new = lseek(file.get(), 0, SEEK_END) == 0;
  const std::string tail = in_doubt ? RANKD_TRY(mend_end(file, path, bytes + kSlack)) : "";
  std::set<std::string_view> written;
  for (const std::string_view line : split(tail, '\n')) written.insert(job_of_line(line));
  std::string text;
  for (const std::string& line : lines) {
    if (!written.contains(job_of_line(line))) text += line;
  }
  if (!write_all(file.get(), text) || fdatasync(file.get()) != 0)
    return fail_errno("cannot write {}", path);
  if (is_new)
    fsync(RANKD_TRY(open_file(std::filesystem::path(path).parent_path(), O_RDONLY)).get());
  return {};
}

}  // namespace

AccountingFile::AccountingFile(Loop& loop, std::string path, std::vector<wire::Account> unwritten,
                               std::function<void(std::vector<JobId>)> on_written)
    : loop_(loop),
      path_(std::move(path)),
      on_written_(std::move(on_written)),
      waiting_(std::move(unwritten)),
      timer_(loop, [this] { write(); }) {
  // Even with nothing to write, so that a bad path is logged now.
  write();
}

void AccountingFile::add(const wire::Account& line) {
  waiting_.push_back(line);
  if (!busy_) timer_.start_unless_running(kGatherGap);
}

void AccountingFile::reopen(std::string path) {
  path_ = std::move(path);
  in_doubt_ = true;
  if (!busy_) timer_.start({});
}

void AccountingFile::write() {
  busy_ = true;
  worker_.post(
      [this, path = path_, lines = std::exchange(waiting_, {}), in_doubt = in_doubt_]() mutable {
        Result<> written = append_lines(path, lines, in_doubt);
        loop_.post([this, lines = std::move(lines), written = std::move(written)] {
          busy_ = false;
          in_doubt_ = !written;
          if (!written) {
            if (!std::exchange(has_complained_, true))
              spdlog::error("the store keeps the accounting lines for now: {}",
                            written.error().message);
            waiting_.insert(waiting_.begin(), lines.begin(), lines.end());
            timer_.start(kWriteRetryGap);
            return;
          }
          if (std::exchange(has_complained_, false)) spdlog::info("{} can be written again", path_);
          if (!waiting_.empty()) timer_.start(kGatherGap);
          std::vector<JobId> jobs;
          jobs.reserve(lines.size());
          for (const wire::Account& line : lines) jobs.emplace_back(line.job());
          on_written_(std::move(jobs));
        });
      });
}

}  // namespace rankd
