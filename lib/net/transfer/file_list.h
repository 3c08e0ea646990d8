// Lists of the files that travel between rankrun and a job's hosts.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "rankd/wire/shepherd.pb.h"

namespace rankd {

// A file, folder or symbolic link, as it was when it was listed.
struct ListedFile {
  ListedFile(std::string source_path, std::string relative_name, const struct stat& status);

  // `source` is the file's path on this host, and `name` the relative path under which it is sent.
  std::string source;
  std::string name;
  wire::FilePiece::Kind kind = wire::FilePiece::KIND_REGULAR;
  mode_t permissions = 0;
  int64_t size = 0;
  int64_t modified_ns = 0;
  int64_t changed_ns = 0;
  ino_t inode = 0;

  bool is_regular() const { return kind == wire::FilePiece::KIND_REGULAR; }
  bool operator==(const ListedFile&) const = default;
};

struct FileList {
  // In order of name, so a folder comes before what is in it.
  std::vector<ListedFile> files;
  // Why the first file that is missing from `files` could not be listed.
  std::optional<Error> failure;
};

int64_t modified_ns(const struct stat& status);

// Lists everything below the folder except pipes, sockets and devices. Symbolic links are listed,
// not followed.
FileList list_folder(const std::string& folder);

// The entries of `now` that are new since `before`, and the files and links that have changed.
FileList changes_since(const FileList& before, FileList now);

// Whether `directory` has each of the files under the same name, with the same size and date.
bool has_same_files(const std::string& directory, const FileList& list);

}  // namespace rankd
