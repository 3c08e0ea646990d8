#include "lib/base/os/surroundings.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"

namespace rankd {

bool output_streams_are_one_file() {
  struct stat out{};
  struct stat err{};
  return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
         out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

std::vector<int> inherited_descriptors() {
  std::vector<int> found;
  for (const std::string& name : list_directory("/proc/self/fd")) {
    const int fd = parse_number<int>(name).value_or(-1);
    if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0) found.push_back(fd);
  }
  return found;
}

bool is_signal_ignored(int signal) {
  struct sigaction action{};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

// Jobs write as their user, so what a file system reserves for root does not count. A total of 0
// means that the file system has no such limit.
bool has_room_for_job(const std::string& folder) {
  constexpr uint64_t kLeastFreeBytes = 512 << 10;
  constexpr uint64_t kLeastFreeFiles = 16;
  struct statvfs disk{};
  if (statvfs(folder.c_str(), &disk) != 0) return true;
  return (disk.f_blocks == 0 || disk.f_bavail * disk.f_frsize >= kLeastFreeBytes) &&
         (disk.f_files == 0 || disk.f_favail >= kLeastFreeFiles);
}

std::string temporary_root() {
  const auto variable = [](const char* name) -> const char* { return getenv(name); };
  for (const char* folder :
       {variable(kTemporaryRootVariable), variable("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm",
        variable("XDG_RUNTIME_DIR"), variable("HOME")}) {
    if (folder != nullptr && *folder == '/' && to_valid_utf8(folder) == folder &&
        access(folder, W_OK | X_OK) == 0 && has_room_for_job(folder)) {
      return folder;
    }
  }
  return "/tmp";
}

}  // namespace rankd
