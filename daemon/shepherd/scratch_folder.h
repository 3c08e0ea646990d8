#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lib/base/loop/loop.h"
#include "lib/base/os/process.h"

namespace rankd {

// Keeps a job's folder in /dev/shm in place while the job runs. At a user's last logout, logind
// deletes all that the user owns there, at any depth. Ranks keep what they have mapped, but their
// library needs the folder for the next file that it makes.
//
// The kernel signals each deletion in the folder with SIGIO. The folder has a sentinel file that
// only logind would delete. When the sentinel is gone, whatever is missing is made again.
class ScratchFolder {
 public:
  // For a shepherd that is still root. Makes the folder for the user, and returns the folder's
  // lock. The folder contains a file that root owns, so logind cannot remove the folder itself.
  static Result<Fd> make_for(const std::string& path, const Credentials& user);

  // `lock` is from make_for(), or empty. `subfolders` are full paths that are to be made again too.
  // `on_loss` is called if the folder has gone, and cannot be made again.
  ScratchFolder(Loop& loop, std::string path, Fd lock, std::vector<std::string> subfolders,
                std::function<void(const Error&)> on_loss);

  // Makes the folder unless it is there, and begins to watch it.
  Result<> make();

 private:
  void handle_deletion();
  void make_subfolders() const;

  std::string path_;
  std::vector<std::string> subfolders_;
  std::function<void(const Error&)> on_loss_;
  SignalWatch deletions_;
  // logind may still be at work when its first deletion is seen.
  Timer second_pass_;
  Fd lock_;
};

}  // namespace rankd
