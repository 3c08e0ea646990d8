#include "lib/node/supervise/start_faults.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "lib/base/os/run_folders.h"
#include "lib/base/os/surroundings.h"

namespace rankd {
namespace {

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
  if (has_room_for_job(folder)) return {};
  std::string why = describe_lack_of_room(folder);
  return has_jobs || shares_disk_with_users(folder) ? refuse_job(std::move(why))
                                                    : blame_node(std::move(why));
}

Readiness check_scratch_root() {
  const std::string root = shared_memory_root();
  return has_room_for_job(root) ? Readiness() : refuse_job(describe_lack_of_room(root));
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
