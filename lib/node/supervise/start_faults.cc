#include "lib/node/supervise/start_faults.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "lib/base/os/run_folders.h"

namespace rankd {
namespace {

// Enough for a job's records and for the start of its output.
constexpr uint64_t kLeastFreeBytes = 512 << 10;
constexpr uint64_t kLeastFreeFiles = 16;

// The shepherd writes as the user, so what a file system reserves for root does not count. A total
// of 0 means that the file system has no such limit.
bool has_room(const std::string& folder) {
  struct statvfs disk{};
  if (statvfs(folder.c_str(), &disk) != 0) return true;
  return (disk.f_blocks == 0 || disk.f_bavail * disk.f_frsize >= kLeastFreeBytes) &&
         (disk.f_files == 0 || disk.f_favail >= kLeastFreeFiles);
}

std::string describe_lack_of_room(const std::string& folder) {
  return system_failure(ENOSPC, "no room for a job's files in " + folder).error().message;
}

bool shares_disk_with_users(const std::string& folder) {
  struct stat ours{};
  if (stat(folder.c_str(), &ours) != 0) return false;
  constexpr std::array kPublicFolders{"/tmp", "/var/tmp", "/dev/shm"};
  return std::ranges::any_of(kPublicFolders, [&](const char* path) {
    struct stat theirs{};
    return stat(path, &theirs) == 0 && theirs.st_dev == ours.st_dev;
  });
}

}  // namespace

Readiness check_state_disk(const std::string& folder, bool has_jobs) {
  if (access(folder.c_str(), W_OK) != 0)
    return judge_failure(fail_errno("cannot write in {}", folder).error());
  if (has_room(folder)) return {};
  std::string why = describe_lack_of_room(folder);
  return has_jobs || shares_disk_with_users(folder) ? refuse_job(std::move(why))
                                                    : blame_node(std::move(why));
}

Readiness check_scratch_root() {
  const std::string root = shared_memory_root();
  return has_room(root) ? Readiness() : refuse_job(describe_lack_of_room(root));
}

Readiness judge_failure(const Error& error) {
  // An Error keeps its errno only as the end of its message.
  const auto is_cause = [&](int number) {
    return error.message.ends_with(system_failure(number, "").error().message);
  };
  constexpr std::array kShortages{EAGAIN, EBUSY, EDQUOT, EMFILE, ENFILE, ENOMEM, ENOSPC};
  const bool may_be_users =
      error.kind == ErrorKind::kDenied || std::ranges::any_of(kShortages, is_cause);
  return may_be_users ? refuse_job(error.message) : blame_node(error.message);
}

}  // namespace rankd
