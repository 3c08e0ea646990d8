#include "lib/net/certs/durable_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "lib/base/os/files.h"

namespace rankd {
namespace {

std::string parent_folder(const std::string& path) {
  std::filesystem::path whole(path);
  if (!whole.has_filename()) whole = whole.parent_path();
  return whole.has_parent_path() ? whole.parent_path() : ".";
}

}  // namespace

Result<> replace_file_durably(const std::string& path, std::string_view data, mode_t mode) {
  const std::string draft = path + ".new";
  // A draft that a crash has left may have another mode.
  unlink(draft.c_str());
  const Fd file = RANKD_TRY(open_file(draft, O_WRONLY | O_CREAT | O_EXCL, mode));
  if (write_all(file.get(), data) && fsync(file.get()) == 0 &&
      rename(draft.c_str(), path.c_str()) == 0) {
    return sync_folder_of(path);
  }
  Failure failure = fail_errno("cannot write {}", path);
  unlink(draft.c_str());
  return failure;
}

Result<> make_directories_durably(const std::string& path, mode_t mode) {
  if (access(path.c_str(), F_OK) == 0 || errno != ENOENT || path.empty() || path == ".")
    return make_directories(path, mode);
  RANKD_TRY(make_directories_durably(parent_folder(path), 0777));
  RANKD_TRY(make_directories(path, mode));
  return sync_folder_of(path);
}

Result<> sync_folder_of(const std::string& path) {
  const std::string name = parent_folder(path);
  const Result<Fd> folder = open_file(name, O_RDONLY | O_DIRECTORY);
  // A folder may be writable and not readable, and some file systems cannot sync one.
  if (!folder || fsync(folder->get()) == 0 || errno == EINVAL) return {};
  return fail_errno("cannot sync {}", name);
}

}  // namespace rankd
