#include "lib/session/sweep/sweep_journal.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/model/job/exit_status.h"
#include "lib/session/sweep/journal_format_1.h"
#include "lib/session/sweep/journal_lines.h"
#include "lib/session/sweep/sweep_report.h"

namespace rankd {
namespace {

constexpr std::string_view kJournalHeader = "rankd-journal 2\n";
constexpr size_t kLongestHeader = 4096;
constexpr size_t kMostChangesNamed = 8;

// Gives the format's number.
Result<int> read_header(std::string_view header) {
  const std::vector<std::string_view> fields = split_words(header);
  if (fields.size() < 2 || fields[0] != "rankd-journal")
    return fail("it is not a journal of rankrun");
  if (header.contains('\r')) return fail("its lines end in CR alone; change them to LF");
  if (fields[1] == "1" || fields[1] == "2") return fields[1].front() - '0';
  return fail("it has format {:.20}, and this rankrun reads formats 1 and 2", fields[1]);
}

void sync_folder_of(const std::filesystem::path& path) {
  if (const auto folder = open_file(path.parent_path() / ".", O_RDONLY)) fsync(folder->get());
}

}  // namespace

SweepJournal::SweepJournal(std::string path, Fd file, Sweep sweep)
    : path_(std::move(path)),
      file_(std::move(file)),
      sweep_(std::move(sweep)),
      index_(sweep_.items),
      programs_(sweep_.spec, sweep_.items, sweep_.folders) {}

Result<std::unique_ptr<SweepJournal>> SweepJournal::open(const std::string& path, Sweep sweep,
                                                         TaskTable& tasks) {
  const bool is_read_only = sweep.is_read_only;
  if (is_read_only && access(path.c_str(), F_OK) != 0 && errno == ENOENT) return nullptr;
  const int flags = is_read_only ? O_RDONLY | O_NONBLOCK : O_RDWR | O_CREAT | O_APPEND;
  Fd file = RANKD_TRY(open_file(path, flags, 0666));
  if (struct stat status{}; fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode))
    return fail("the journal {} is not a regular file", path);
  if (!is_read_only && flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return fail_errno("cannot lock the journal {}", path);
    return fail_as(ErrorKind::kBusy, "the journal {} is in use by another rankrun", path);
  }
  auto journal = std::make_unique<SweepJournal>(path, std::move(file), std::move(sweep));
  RANKD_TRY(within("the journal " + path, journal->load(tasks)));
  return journal;
}

Result<> SweepJournal::load(TaskTable& tasks) {
  std::ifstream lines(path_, std::ios::binary);
  std::string header(kLongestHeader, '\0');
  lines.getline(header.data(), kLongestHeader);
  header.resize(header.find('\0'));
  // The file is new, or the run that made it was killed while writing the header.
  if (lines.eof() && kJournalHeader.starts_with(header) &&
      std::cmp_equal(lines.gcount(), header.size())) {
    if (sweep_.is_read_only) return {};
    if (!write_all(file_.get(), std::string(kJournalHeader.substr(header.size())) + work_line()))
      return fail_errno("cannot write");
    sync_folder_of(path_);
    return sync();
  }
  const int format = RANKD_TRY(read_header(trim(header)));
  Findings findings;
  bool is_torn = lines.eof();
  for (std::string line; std::getline(lines, line);) {
    is_torn = lines.eof();
    if (trim(line).empty()) continue;
    if (!(format == 1 ? enter_format_1_record(trim(line), tasks)
                      : enter_line(trim(line), tasks, findings)))
      ++damaged_;
  }
  if (lines.bad()) return fail_errno("cannot read");
  if (format == 1) {
    RANKD_TRY(
        check_changes(RANKD_TRY(check_format_1_header(trim(header), sweep_.spec, sweep_.items))));
    return sweep_.is_read_only ? Result<>() : rewrite(tasks);
  }
  if (findings.has_success) RANKD_TRY(check_changes(describe(findings)));
  const std::string withdrawn = withdraw_undone(tasks);
  if (sweep_.is_read_only) return {};
  // The old records would go on matching, whatever the new columns' values become.
  if (findings.has_partial_row && sweep_.accepts_changes) return rewrite(tasks);

  // Record the changes that have been accepted, so that the user needs to accept them only once.
  std::string more = is_torn ? "\n" : "";
  findings.rebuilt.merge(findings.moved);
  for (const uint32_t task : findings.rebuilt) {
    if (tasks[task].has_succeeded()) more += task_line(task, tasks[task], programs_.of(task).sum);
  }
  more += withdrawn;
  if (findings.work != sweep_.work || !findings.displacing.empty()) more += work_line();
  if (!write_all(file_.get(), more)) return fail_errno("cannot write");
  return {};
}

// A task must run again if its folder has since been given to another row. Returns the lines that
// keep these successes from counting in later runs.
std::string SweepJournal::withdraw_undone(TaskTable& tasks) {
  std::string lines;
  for (uint32_t task = 0; sweep_.folders != nullptr && task < tasks.size(); ++task) {
    if (!tasks[task].has_succeeded() || !sweep_.folders->is_of_other_item(task)) continue;
    tasks.set(task, {.exit_code = kExitRuntime}, "-");
    lines += task_line(task, tasks[task], programs_.of(task).sum);
  }
  return lines;
}

// Returns false for a line that is damaged.
bool SweepJournal::enter_line(std::string_view line, TaskTable& tasks, Findings& findings) {
  const std::vector<std::string_view> fields = open_line(line);
  if (!fields.empty() && fields[0] == "work") {
    findings.displacing.clear();
    findings.work.clear();
    for (const std::string_view part : std::span(fields).subspan(1))
      findings.work.emplace(part.substr(0, part.rfind('=')), part.substr(part.rfind('=') + 1));
    return true;
  }
  if ((fields.size() != 10 && fields.size() != 12) || fields[0] != "task") return false;
  const uint32_t position = parse_number<uint32_t>(fields[1]).value_or(UINT32_MAX);
  const std::optional<uint32_t> task =
      index_.find(fields[9], parse_number<uint32_t>(fields[8]).value_or(0));
  if (fields[3] != "0") {
    if (!task || !tasks[*task].has_succeeded()) return true;
    tasks.set(*task, {}, "");
    findings.rebuilt.erase(*task);
    findings.moved.erase(*task);
    return true;
  }
  findings.has_success = true;
  if (!task) {
    if (position < tasks.size() && programs_.of(position).uses_task_number)
      findings.displacing.insert(position);
    return true;
  }
  enter_success(*task, std::span(fields).subspan(2), tasks, std::span(fields).subspan(10));
  findings.has_partial_row |= index_.is_partial(fields[9]);
  const ProgramSums::Program program = programs_.of(*task);
  findings.rebuilt.erase(*task);
  findings.moved.erase(*task);
  if (program.sum != fields[7]) findings.rebuilt.insert(*task);
  if (program.uses_task_number && position != *task) findings.moved.insert(*task);
  return true;
}

std::vector<std::string> SweepJournal::describe(const Findings& findings) {
  std::vector<std::string> changes = find_changes(findings.work, sweep_.work);
  if (findings.work.empty()) changes = {"its own line that describes the work"};
  // If the command has changed, a changed program is not worth mentioning too.
  if (!findings.rebuilt.empty() && std::ranges::count(changes, "the command") == 0) {
    std::vector<std::string> files = programs_.of(*findings.rebuilt.begin()).files;
    for (std::string& file : files) file = std::filesystem::path(file).lexically_normal();
    changes.push_back(files.empty() ? "the program, which is gone"
                                    : fmt::format("the program {}", fmt::join(files, " or ")));
  }
  const std::set<uint32_t>& shifted = findings.moved.empty() ? findings.displacing : findings.moved;
  if (!shifted.empty()) {
    changes.push_back(fmt::format("the item at the position of {}, on which the tasks depend",
                                  name_task(*shifted.begin(), sweep_.items)));
  }
  return changes;
}

Result<> SweepJournal::check_changes(std::vector<std::string> changes) const {
  if (changes.empty() || sweep_.accepts_changes) return {};
  if (changes.size() > kMostChangesNamed) {
    changes.resize(kMostChangesNamed);
    changes.back() = "more";
  }
  return fail(
      "since its tasks succeeded, there has been a change to {}. Remove the journal to run them "
      "again, or add --accept-changes to keep them",
      fmt::join(changes, " and to "));
}

// The new file takes the old one's place only when it is whole.
Result<> SweepJournal::rewrite(const TaskTable& tasks) {
  std::string text = std::string(kJournalHeader) + work_line();
  for (uint32_t task = 0; task < tasks.size(); ++task) {
    if (tasks[task].has_succeeded()) text += task_line(task, tasks[task], programs_.of(task).sum);
  }
  std::error_code error;
  const std::string target = std::filesystem::canonical(path_, error);
  const std::string temporary = fmt::format("{}.{}", target, random_hex(4));
  Fd file = RANKD_TRY(open_file(temporary, O_RDWR | O_CREAT | O_EXCL | O_APPEND));
  struct stat old{};
  if (fstat(file_.get(), &old) == 0) fchmod(file.get(), old.st_mode & ACCESSPERMS);
  if (flock(file.get(), LOCK_EX) != 0 || !write_all(file.get(), text) ||
      fdatasync(file.get()) != 0 || rename(temporary.c_str(), target.c_str()) != 0) {
    Failure failure = fail_errno("cannot write it anew");
    unlink(temporary.c_str());
    return failure;
  }
  sync_folder_of(target);
  replaced_file_ = std::exchange(file_, std::move(file));
  return {};
}

std::string SweepJournal::sum_program(uint32_t task) {
  programs_.look_again();
  return programs_.of(task).sum;
}

std::string SweepJournal::work_line() const {
  std::string fields = "work";
  for (const auto& [part, sum] : sweep_.work) fields += fmt::format(" {}={}", part, sum);
  return seal_line(fields);
}

std::string SweepJournal::task_line(uint32_t task, const TaskRecord& record,
                                    const std::string& program_sum) {
  return seal_line(fmt::format("task {} {} {} {} {} {} {}", task, fields_of(record), program_sum,
                               index_.copy_of(task), index_.key_of(task), record.cpu_ns,
                               record.peak_memory_bytes));
}

Result<> SweepJournal::record(uint32_t task, const TaskRecord& record,
                              const std::string& program_sum) {
  if (!write_all(file_.get(), task_line(task, record, program_sum)))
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
