#include "lib/sweep/sweep_journal.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "lib/base/checksum.h"
#include "lib/base/text.h"
#include "lib/os/files.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

constexpr std::string_view kJournalMark = "rankd-journal";
constexpr std::string_view kJournalVersion = "1";
constexpr size_t kLongestCommandKept = 200;
constexpr size_t kLongestHeader = 4096;

std::string in_hex(const std::string& bytes) {
  return fmt::format("{:02x}", fmt::join(std::vector<uint8_t>(bytes.begin(), bytes.end()), ""));
}

// The programs, their arguments and their sizes. Hosts and variables are left out, since they are
// others in the next allocation. Stored journals hold this sum, so it must never change.
std::string fingerprint_of_command(const v1::JobSpec& spec) {
  Checksum sum;
  const auto add_list = [&](const auto& words) {
    sum.add(fmt::format("{}:", words.size()));
    for (const std::string& word : words) sum.add(word + '\0');
  };
  for (const v1::App& app : spec.apps()) {
    add_list(app.argv());
    add_list(std::array{std::to_string(app.placement().size()), app.directory()});
  }
  for (const v1::RankOverride& change : spec.overrides()) {
    if (change.argv().empty()) continue;
    add_list(std::array{change.ranks()});
    add_list(change.argv());
  }
  return in_hex(sum.bytes());
}

std::string make_header(const v1::JobSpec& spec, const Items& items) {
  const auto& argv = spec.apps(0).argv();
  std::error_code error;
  return fmt::format(
      "{} {} {} {} {} {}", kJournalMark, kJournalVersion, fingerprint_of_command(spec),
      in_hex(checksum(std::filesystem::canonical(spec.directory(), error).native())),
      in_hex(items.fingerprint()),
      printable(quote_words({argv.begin(), argv.end()}).substr(0, kLongestCommandKept)));
}

Result<> check_header(std::string_view found, std::string_view wanted) {
  const std::vector<std::string_view> theirs = split(found, ' ');
  const std::vector<std::string_view> ours = split(wanted, ' ');
  if (theirs[0] != kJournalMark || theirs.size() < 2) return fail("it is not a journal of rankrun");
  if (theirs[1] != kJournalVersion)
    return fail("it has format {:.20}, and this rankrun reads format {}", theirs[1],
                kJournalVersion);
  if (found.contains('\r')) return fail("its lines end in CR alone; change them to LF");
  if (theirs.size() < 6) return fail("its first line is damaged");
  const char* advice = "remove it, or name another file";
  if (theirs[2] != ours[2]) {
    return fail("it belongs to another command or number of ranks ({}); {}",
                found.substr(theirs[5].data() - found.data()), advice);
  }
  if (theirs[3] != ours[3]) return fail("it belongs to a run in another directory; {}", advice);
  if (theirs[4] != ours[4]) return fail("it belongs to a sweep of other items; {}", advice);
  return {};
}

// Returns false for a line that is damaged.
bool enter_record(std::string_view line, TaskTable& tasks) {
  const std::vector<std::string_view> fields = split(line, ' ');
  if (fields.size() != 7 || fields[6] != in_hex(checksum(line.substr(0, line.rfind(' ')))))
    return false;
  const uint32_t task = parse_number<uint32_t>(fields[0]).value_or(UINT32_MAX);
  if (task >= tasks.size()) return false;
  if (fields[2] == "0") {
    tasks.set(task,
              {.start_ns = parse_number<int64_t>(fields[3]).value_or(0),
               .end_ns = parse_number<int64_t>(fields[4]).value_or(0),
               .attempts = parse_number<uint16_t>(fields[1]).value_or(1)},
              std::string(fields[5]));
  }
  return true;
}

}  // namespace

Result<std::unique_ptr<SweepJournal>> SweepJournal::open(const std::string& path,
                                                         const v1::JobSpec& spec,
                                                         const Items& items, TaskTable& tasks) {
  Fd file = RANKD_TRY(open_file(path, O_RDWR | O_CREAT | O_APPEND, 0666));
  if (struct stat status{}; fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode))
    return fail("the journal {} is not a regular file", path);
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return fail_errno("cannot lock the journal {}", path);
    return fail_as(ErrorKind::kBusy, "the journal {} is in use by another rankrun", path);
  }
  auto journal = std::make_unique<SweepJournal>(path, std::move(file));
  RANKD_TRY(within("the journal " + path, journal->load(make_header(spec, items), tasks)));
  return journal;
}

Result<> SweepJournal::load(const std::string& header, TaskTable& tasks) {
  std::ifstream lines(path_, std::ios::binary);
  std::string line(kLongestHeader, '\0');
  lines.getline(line.data(), kLongestHeader);
  line.resize(line.find('\0'));
  // It is new, or the run that made it was killed while it wrote this line.
  if (lines.eof() && header.starts_with(line) && std::cmp_equal(lines.gcount(), line.size())) {
    if (!write_all(file_.get(), header.substr(line.size()) + '\n'))
      return fail_errno("cannot write");
    if (const auto folder = open_file(std::filesystem::path(path_).parent_path() / ".", O_RDONLY))
      fsync(folder->get());
    return sync();
  }
  RANKD_TRY(check_header(trim(line), header));
  bool is_torn = lines.eof();
  while (std::getline(lines, line)) {
    is_torn = lines.eof();
    if (!trim(line).empty() && !enter_record(trim(line), tasks)) ++damaged_;
  }
  if (lines.bad()) return fail_errno("cannot read");
  if (is_torn && !write_all(file_.get(), "\n")) return fail_errno("cannot write");
  return {};
}

Result<> SweepJournal::record(uint32_t task, const TaskRecord& record) {
  const std::string fields =
      fmt::format("{} {} {} {} {} {}", task, record.attempts, record.exit_code, record.start_ns,
                  record.end_ns, *record.hosts);
  if (!write_all(file_.get(), fmt::format("{} {}\n", fields, in_hex(checksum(fields)))))
    return fail_errno("cannot write the journal {}", path_);
  if (!is_sync_queued_.exchange(true)) {
    syncer_.post([this] {
      is_sync_queued_ = false;
      if (fdatasync(file_.get()) != 0) sync_error_ = errno;
    });
  }
  return sync_error_ == 0 ? Result<>() : sync();
}

Result<> SweepJournal::sync() {
  if (fdatasync(file_.get()) != 0) sync_error_ = errno;
  if (sync_error_ == 0) return {};
  return system_failure(sync_error_, "cannot write the journal " + path_);
}

}  // namespace rankd
