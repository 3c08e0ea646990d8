#include "daemon/shepherd/orphans.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "lib/base/os/files.h"
#include "lib/shepherd/inspect/process_tree.h"
#include "lib/shepherd/ranks/leftovers.h"

namespace rankd {
namespace {

// The files, and among them the pipes, that some processes have open.
struct OpenFiles {
  void add_those_of(pid_t pid) {
    const std::string folder = fmt::format("/proc/{}/fd/", pid);
    for (const std::string& number : list_directory(folder)) {
      const std::string path = folder + number;
      struct stat pipe{};
      struct stat link{};
      if (stat(path.c_str(), &pipe) != 0) continue;
      all.emplace(pipe.st_dev, pipe.st_ino);
      if (!S_ISFIFO(pipe.st_mode) || lstat(path.c_str(), &link) != 0) continue;
      std::error_code error;
      // The link's mode tells how the descriptor was opened.
      if ((link.st_mode & S_IWUSR) != 0) {
        written.emplace(pipe.st_dev, pipe.st_ino);
      } else if (number == "0" || std::filesystem::read_symlink(path, error).is_absolute()) {
        readers[{pipe.st_dev, pipe.st_ino}] = pid;
      }
    }
  }

  std::set<std::pair<dev_t, ino_t>> all;
  std::set<std::pair<dev_t, ino_t>> written;
  // Of a shell and its command, this has the command.
  std::map<std::pair<dev_t, ino_t>, pid_t> readers;
};

}  // namespace

Orphans::FileId Orphans::id_of(const Fd& file) {
  struct stat status{};
  fstat(file.get(), &status);
  return {status.st_dev, status.st_ino};
}

void Orphans::review() {
  const std::vector<pid_t> orphans = list_children();
  count_ = orphans.size();
  daemons_.clear();
  std::erase_if(filters_,
                [&](const auto& filter) { return std::ranges::count(orphans, filter.first) == 0; });
  const ProcessTree tree;
  for (const pid_t orphan : orphans) {
    OpenFiles files;
    for (const pid_t pid : tree.family_of(orphan)) files.add_those_of(pid);
    if (const pid_t session = getsid(orphan);
        session != getsid(0) && !sessions_.contains(session)) {
      if (std::ranges::none_of(files.all, [&](FileId file) { return outputs_.contains(file); }))
        daemons_.insert(orphan);
      continue;
    }
    for (const auto& [pipe, reader] : files.readers) {
      if (!files.written.contains(pipe) && !inputs_.contains(pipe))
        filters_[orphan] = name_process(reader);
    }
  }
}

std::string name_process(pid_t pid) {
  return fmt::format("{} (pid {})", read_status_field(pid, "Name"), pid);
}

}  // namespace rankd
