#include "lib/net/transfer/file_list.h"

#include <algorithm>
#include <filesystem>

#include "lib/base/core/time.h"

namespace rankd {
namespace {

void add_contents(const std::string& folder, const std::string& prefix, FileList& list) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    const std::string& path = entry->path().native();
    const std::string name = prefix + entry->path().filename().native();
    struct stat status{};
    if (lstat(path.c_str(), &status) != 0) {
      if (!list.failure) list.failure = fail_errno("cannot read {}", name).error();
    } else if (S_ISREG(status.st_mode) || S_ISLNK(status.st_mode) || S_ISDIR(status.st_mode)) {
      list.files.emplace_back(path, name, status);
      if (S_ISDIR(status.st_mode)) add_contents(path, name + "/", list);
    }
  }
  if (error && !list.failure)
    list.failure = system_failure(error.value(), "cannot read the folder " + folder).error();
}

}  // namespace

int64_t modified_ns(const struct stat& status) {
  return status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec;
}

ListedFile::ListedFile(std::string source_path, std::string relative_name,
                       const struct stat& status)
    : source(std::move(source_path)),
      name(std::move(relative_name)),
      permissions(status.st_mode & ACCESSPERMS),
      size(status.st_size),
      modified_ns(rankd::modified_ns(status)),
      changed_ns(status.st_ctim.tv_sec * kSecond + status.st_ctim.tv_nsec),
      inode(status.st_ino) {
  if (S_ISDIR(status.st_mode)) kind = wire::FilePiece::KIND_FOLDER;
  if (S_ISLNK(status.st_mode)) kind = wire::FilePiece::KIND_LINK;
}

FileList list_folder(const std::string& folder) {
  FileList list;
  add_contents(folder, "", list);
  std::ranges::sort(list.files, {}, &ListedFile::name);
  return list;
}

FileList changes_since(const FileList& before, FileList now) {
  std::erase_if(now.files, [&](const ListedFile& file) {
    const auto old = std::ranges::lower_bound(before.files, file.name, {}, &ListedFile::name);
    if (old == before.files.end() || old->name != file.name || old->kind != file.kind) return false;
    return file.kind == wire::FilePiece::KIND_FOLDER || *old == file;
  });
  return now;
}

bool has_same_files(const std::string& directory, const FileList& list) {
  return std::ranges::all_of(list.files, [&](const ListedFile& file) {
    struct stat status{};
    if (stat((directory + "/" + file.name).c_str(), &status) != 0) return false;
    return file.is_regular()
               ? status.st_size == file.size && modified_ns(status) == file.modified_ns
               : S_ISDIR(status.st_mode);
  });
}

}  // namespace rankd
