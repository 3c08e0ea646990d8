// Whole files and folders. Paths are plain bytes.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"

namespace rankd {

inline constexpr size_t kMaxFileBytes = size_t{256} << 20;

Result<Fd> open_file(const std::string& path, int flags, mode_t mode = 0600);

// Reads to the end, so it works for pipes and for /proc too. A file longer than `limit` is an
// error.
Result<std::string> read_file(const std::string& path, size_t limit = kMaxFileBytes);

// Like read_file(), for an open descriptor. `path` is used only in error messages.
Result<std::string> read_to_end(int fd, const std::string& path, size_t limit = kMaxFileBytes);

// Creates or truncates the file in place.
Result<> write_file(const std::string& path, std::string_view data, mode_t mode = 0666);

// Writes under another name and then renames, so a reader sees the old file or the new one, never a
// part.
Result<> replace_file(const std::string& path, std::string_view data, mode_t mode = 0600);

// Makes the folder and its missing parents. `mode` is the folder's own, less the umask.
Result<> make_directories(const std::string& path, mode_t mode = 0777);

// The names in a folder. Empty if it cannot be read.
std::vector<std::string> list_directory(const std::string& path);

// Removes a folder and as much of its contents as possible. Symbolic links are not followed. It is
// safe for another process to remove the same files at the same time.
void remove_tree(const std::string& path);

// Takes an exclusive lock that lasts until the returned descriptor is closed. Fails with kBusy if
// another process holds the lock.
Result<Fd> lock_file(const std::string& path);

// The path of the program `name` that was installed beside the running one.
std::string sibling_program(std::string_view name);

}  // namespace rankd
