#include "lib/node/hooks/hook_rights.h"

#include <sys/stat.h>
#include <unistd.h>

#include <deque>
#include <filesystem>

namespace rankd {
namespace {

// The kernel follows no more symbolic links than this.
constexpr int kMostLinks = 40;

// An access list that lets others write shows in the group's bits.
bool is_open_to_others(const struct stat& status) {
  return (status.st_mode & (S_IWGRP | S_IWOTH)) != 0;
}

Failure refuse_open_path(const std::filesystem::path& path) {
  return fail_as(ErrorKind::kDenied, "other users can write to {0}; run chmod go-w {0}",
                 path.string());
}

Result<> check_entry_rights(const std::filesystem::path& path, const struct stat& status) {
  if (status.st_uid != 0 && status.st_uid != geteuid()) {
    return fail_as(ErrorKind::kDenied, "{} belongs to uid {}; give it to root", path.string(),
                   status.st_uid);
  }
  const bool is_sticky_folder = S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX) != 0;
  if (S_ISLNK(status.st_mode) || is_sticky_folder || !is_open_to_others(status)) return {};
  return refuse_open_path(path);
}

}  // namespace

// Walks the path as the kernel would. `folder` never has a link in it.
Result<> check_hook_rights(const std::string& path) {
  const std::filesystem::path whole(path);
  std::deque<std::filesystem::path> ahead(whole.begin(), whole.end());
  std::filesystem::path folder = "/";
  for (int links = 0; !ahead.empty();) {
    const std::filesystem::path entry = (folder / ahead.front()).lexically_normal();
    ahead.pop_front();
    struct stat status{};
    if (lstat(entry.c_str(), &status) != 0) {
      if (errno != ENOENT) return fail_errno("cannot examine {}", entry.string());
      if (lstat(folder.c_str(), &status) == 0 && !is_open_to_others(status)) return {};
      return fail_as(ErrorKind::kDenied, "{} is missing, and other users can make it",
                     entry.string());
    }
    RANKD_TRY(check_entry_rights(entry, status));
    if (!S_ISLNK(status.st_mode)) {
      folder = entry;
      continue;
    }
    std::error_code error;
    const std::filesystem::path target = std::filesystem::read_symlink(entry, error);
    if (error || ++links > kMostLinks)
      return system_failure(error ? error.value() : ELOOP, "cannot follow " + entry.string());
    ahead.insert(ahead.begin(), target.begin(), target.end());
  }
  return {};
}

}  // namespace rankd
