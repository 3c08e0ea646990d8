#include "daemon/shepherd/scratch_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "lib/base/os/files.h"
#include "lib/base/os/run_folders.h"

namespace rankd {
namespace {

constexpr const char* kRootsFile = ".anchor";
constexpr const char* kUsersFile = ".sentinel";
constexpr std::chrono::milliseconds kSecondPassDelay(100);

bool make_empty_file(const Fd& folder, const char* name) {
  return mknodat(folder.get(), name, S_IFREG | 0600, 0) == 0;
}

}  // namespace

Result<Fd> ScratchFolder::make_for(const std::string& path, const Credentials& user) {
  Fd lock = RANKD_TRY(make_run_folder(path));
  if (make_empty_file(lock, kRootsFile) && fchown(lock.get(), user.uid, user.gid) == 0) return lock;
  Failure failure = fail_errno("cannot make {}", path);
  remove_tree(path);
  return failure;
}

ScratchFolder::ScratchFolder(Loop& loop, std::string path, Fd lock,
                             std::vector<std::string> subfolders,
                             std::function<void(const Error&)> on_loss)
    : path_(std::move(path)),
      subfolders_(std::move(subfolders)),
      on_loss_(std::move(on_loss)),
      deletions_(loop, SIGIO, [this] { handle_deletion(); }),
      second_pass_(loop, [this] { make_subfolders(); }),
      lock_(std::move(lock)) {}

// inotify would do too, but closing its descriptor adds milliseconds to the end of each job.
Result<> ScratchFolder::make() {
  for (;;) {
    if (!lock_) lock_ = RANKD_TRY(make_run_folder(path_));
    fcntl(lock_.get(), F_NOTIFY, DN_DELETE | DN_MULTISHOT);
    // No file can be made in a folder that has been removed.
    if (make_empty_file(lock_, kUsersFile) || errno != ENOENT) return {};
    lock_ = Fd();
  }
}

void ScratchFolder::handle_deletion() {
  if (!lock_ || faccessat(lock_.get(), kUsersFile, F_OK, 0) == 0) return;
  // This fails if another user has taken the name, and ranks must not write in their folder.
  if (const Result<> made = within("the job's shared memory was deleted", make()); !made) {
    on_loss_(made.error());
    return;
  }
  make_subfolders();
  second_pass_.start(kSecondPassDelay);
}

void ScratchFolder::make_subfolders() const {
  if (!lock_) return;
  for (const std::string& path : subfolders_) std::ignore = make_directories(path, 0700);
}

}  // namespace rankd
