#include "lib/base/os/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <memory>

namespace rankd {
namespace {

// Before glibc 2.32, fchmodat() cannot be told to follow no symbolic link.
void allow_emptying(int parent, const char* name) {
  const Fd folder(openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (folder) chmod(fmt::format("/proc/self/fd/{}", folder.get()).c_str(), S_IRWXU);
}

// std::filesystem::remove_all gives up at its first error, such as a file that has just gone.
void remove_entry(int parent, const char* name) {
  struct stat status{};
  if (unlinkat(parent, name, 0) == 0 || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
      !S_ISDIR(status.st_mode)) {
    return;
  }
  if ((status.st_mode & S_IRWXU) != S_IRWXU) allow_emptying(parent, name);
  Fd opened(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(fdopendir(opened.get()), closedir);
  if (!folder) return;
  const int fd = opened.release();
  while (const dirent* entry = readdir(folder.get())) {
    const std::string_view child = entry->d_name;
    if (child != "." && child != "..") remove_entry(fd, entry->d_name);
  }
  unlinkat(parent, name, AT_REMOVEDIR);
}

}  // namespace

Result<Fd> open_file(const std::string& path, int flags, mode_t mode) {
  Fd file(open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode));
  if (!file) return fail_errno("cannot open {}", path);
  return file;
}

Result<std::string> read_file(const std::string& path, size_t limit) {
  const Fd file = RANKD_TRY(open_file(path, O_RDONLY));
  return read_to_end(file.get(), path, limit);
}

Result<std::string> read_to_end(int fd, const std::string& path, size_t limit) {
  std::string data;
  std::array<char, 65536> block;
  while (const ssize_t count = read(fd, block.data(), block.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return fail_errno("cannot read {}", path);
    data.append(block.data(), count);
    if (data.size() > limit) return fail("{} is larger than the limit of {} bytes", path, limit);
  }
  return data;
}

Result<> write_file(const std::string& path, std::string_view data, mode_t mode) {
  Fd file = RANKD_TRY(open_file(path, O_WRONLY | O_CREAT | O_TRUNC, mode));
  // A network file system may report a full disk only on close.
  if (!write_all(file.get(), data) || close(file.release()) != 0) {
    return fail_errno("cannot write {}", path);
  }
  return {};
}

Result<> replace_file(const std::string& path, std::string_view data, mode_t mode) {
  const std::string temporary = path + ".new";
  Result<> result = write_file(temporary, data, mode);
  if (result && rename(temporary.c_str(), path.c_str()) != 0) {
    result = fail_errno("cannot replace {}", path);
  }
  if (!result) unlink(temporary.c_str());
  return result;
}

Result<> make_directories(const std::string& path, mode_t mode) {
  if (mkdir(path.c_str(), mode) == 0) return {};
  const size_t slash = path.rfind('/', path.find_last_not_of('/'));
  if (errno == ENOENT && slash != std::string::npos && slash > 0) {
    RANKD_TRY(make_directories(path.substr(0, slash)));
    if (mkdir(path.c_str(), mode) == 0) return {};
  }
  struct stat status{};
  if (errno == EEXIST && stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) return {};
  return fail_errno("cannot make the folder {}", path);
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end; entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return names;
}

void remove_tree(const std::string& path) { remove_entry(AT_FDCWD, path.c_str()); }

Result<Fd> lock_file(const std::string& path) {
  Fd file = RANKD_TRY(open_file(path, O_RDWR | O_CREAT));
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno == EWOULDBLOCK) return fail_as(ErrorKind::kBusy, "another process holds {}", path);
  return fail_errno("cannot lock {}", path);
}

std::string sibling_program(std::string_view name) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename(name);
}

}  // namespace rankd
