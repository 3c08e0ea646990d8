#include "daemon/shepherd/output_filters.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "lib/base/os/files.h"
#include "lib/shepherd/inspect/process_tree.h"
#include "lib/shepherd/ranks/leftovers.h"

namespace rankd {
namespace {

// The pipes that some processes have open.
struct OpenPipes {
  void add_those_of(pid_t pid) {
    const std::string folder = fmt::format("/proc/{}/fd/", pid);
    for (const std::string& number : list_directory(folder)) {
      const std::string path = folder + number;
      struct stat pipe{};
      struct stat link{};
      if (stat(path.c_str(), &pipe) != 0 || !S_ISFIFO(pipe.st_mode) ||
          lstat(path.c_str(), &link) != 0) {
        continue;
      }
      std::error_code error;
      // The link's mode tells how the descriptor was opened.
      if ((link.st_mode & S_IWUSR) != 0) {
        written.emplace(pipe.st_dev, pipe.st_ino);
      } else if (number == "0" || std::filesystem::read_symlink(path, error).is_absolute()) {
        readers[{pipe.st_dev, pipe.st_ino}] = pid;
      }
    }
  }

  std::set<std::pair<dev_t, ino_t>> written;
  // Of a shell and its command, this has the command.
  std::map<std::pair<dev_t, ino_t>, pid_t> readers;
};

}  // namespace

void OutputFilters::ignore_pipe(const Fd& pipe) {
  if (struct stat status{}; fstat(pipe.get(), &status) == 0)
    ignored_.emplace(status.st_dev, status.st_ino);
}

void OutputFilters::review() {
  const std::vector<pid_t> orphans = list_children();
  std::erase_if(filters_,
                [&](const auto& filter) { return std::ranges::count(orphans, filter.first) == 0; });
  const ProcessTree tree;
  for (const pid_t orphan : orphans) {
    const pid_t session = getsid(orphan);
    if (session != getsid(0) && !sessions_.contains(session)) continue;
    OpenPipes pipes;
    for (const pid_t pid : tree.family_of(orphan)) pipes.add_those_of(pid);
    for (const auto& [pipe, reader] : pipes.readers) {
      if (!pipes.written.contains(pipe) && !ignored_.contains(pipe))
        filters_[orphan] = fmt::format("{} (pid {})", read_status_field(reader, "Name"), reader);
    }
  }
}

}  // namespace rankd
