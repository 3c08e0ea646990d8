#include "lib/shepherd/inspect/progress_file.h"

#include <sys/stat.h>

#include <thread>
#include <tuple>
#include <utility>

namespace rankd {
namespace {

// Any write or touch sets the time of the last status change. All is 0 for a missing file.
auto read_file_version(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) status = {};
  return std::tuple(status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

}  // namespace

ProgressFile::ProgressFile(std::string path, std::chrono::milliseconds gap) {
  std::thread([path = std::move(path), gap, counter = std::weak_ptr(changes_)] {
    for (auto last = read_file_version(path);;) {
      std::this_thread::sleep_for(gap);
      const auto version = read_file_version(path);
      const auto changes = counter.lock();
      if (!changes) return;
      if (std::exchange(last, version) != version) ++*changes;
    }
  }).detach();
}

}  // namespace rankd
