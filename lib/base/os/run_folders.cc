#include "lib/base/os/run_folders.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/base/os/signals_blocked.h"
#include "lib/base/os/surroundings.h"

namespace rankd {
namespace {

// A name is "rankd-BOOT-RANDOM", with this many hexadecimal digits in each part.
constexpr size_t kBootDigits = 8;
constexpr size_t kRandomDigits = 16;
// A folder of this size has a few thousand entries, and is listed in about a millisecond.
constexpr off_t kLargestQuickFolder = 64 << 10;

std::string boot_digits() {
  std::string digits = boot_id();
  digits.resize(kBootDigits, '0');
  return digits;
}

bool is_run_folder_name(std::string_view name) {
  if (!name.starts_with("rankd-")) return false;
  const std::vector<std::string_view> parts = split(name, '-');
  return parts.size() == 3 && parts[1].size() == kBootDigits && parts[2].size() == kRandomDigits &&
         parse_number<uint64_t>(parts[1], 16) && parse_number<uint64_t>(parts[2], 16);
}

// Whether no other machine can be using the file system.
bool is_on_local_disk(const std::string& path) {
  // Older kernels' headers lack this one.
  constexpr uint32_t kXfs = 0x58465342;
  constexpr auto kLocalKinds = std::to_array<uint32_t>(
      {TMPFS_MAGIC, EXT4_SUPER_MAGIC, BTRFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, kXfs});
  struct statfs system{};
  return statfs(path.c_str(), &system) == 0 &&
         std::ranges::count(kLocalKinds, static_cast<uint32_t>(system.f_type)) > 0;
}

Result<Fd> open_folder(const std::string& path) {
  return open_file(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
}

void remove_abandoned_from(const std::string& root) {
  for (const std::string& name : list_directory(root)) {
    if (!is_run_folder_name(name)) continue;
    const std::string path = fmt::format("{}/{}", root, name);
    struct stat status{};
    if (lstat(path.c_str(), &status) != 0 || status.st_uid != geteuid()) continue;
    const Result<Fd> folder = open_folder(path);
    if (!folder || flock(folder->get(), LOCK_EX | LOCK_NB) != 0) continue;
    // A folder with another boot id may belong to another machine, whose locks a network file
    // system may not show us.
    if (split(name, '-')[1] == boot_digits() || is_on_local_disk(root)) remove_tree(path);
  }
}

// Uses pthreads because std::thread would end the program if no thread can be created. In that case
// a later run does the cleaning.
void remove_in_background(const std::string& root) {
  const auto work = [](void* argument) -> void* {
    remove_abandoned_from(*std::unique_ptr<std::string>(static_cast<std::string*>(argument)));
    return nullptr;
  };
  const SignalsBlocked blocked;
  auto* argument = new std::string(root);
  if (pthread_t thread; pthread_create(&thread, nullptr, work, argument) == 0) {
    pthread_detach(thread);
  } else {
    delete argument;
  }
}

}  // namespace

std::string choose_run_folder(const std::string& root) {
  return fmt::format("{}/rankd-{}-{}", root, boot_digits(), random_hex(kRandomDigits / 2));
}

Result<Fd> make_run_folder(const std::string& path) {
  // Another run can remove the folder between our making and locking it.
  for (;;) {
    if (mkdir(path.c_str(), 0700) != 0) return fail_errno("cannot make {}", path);
    Result<Fd> folder = open_folder(path);
    if (!folder && folder.error().kind == ErrorKind::kNotFound) continue;
    if (!folder) {
      rmdir(path.c_str());
      return folder;
    }
    // Ignore a failure: on a file system without locks, no other run can lock and remove the folder
    // either.
    while (flock(folder->get(), LOCK_SH) != 0 && errno == EINTR) {
    }
    if (access(path.c_str(), F_OK) == 0) return folder;
  }
}

std::string shared_memory_root() {
  return access("/dev/shm", W_OK) == 0 ? "/dev/shm" : temporary_root();
}

void remove_abandoned_folders() {
  for (const std::string& root : {temporary_root(), shared_memory_root()}) {
    if (struct stat status{};
        stat(root.c_str(), &status) == 0 && status.st_size > kLargestQuickFolder) {
      remove_in_background(root);
    } else {
      remove_abandoned_from(root);
    }
  }
}

Result<TemporaryFolder> TemporaryFolder::make() {
  remove_abandoned_folders();
  std::string path = choose_run_folder(temporary_root());
  Fd lock = RANKD_TRY(make_run_folder(path));
  return TemporaryFolder{std::move(path), std::move(lock)};
}

}  // namespace rankd
