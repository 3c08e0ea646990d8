// Files and folders that are on the disk when the call returns, such as keys and revocation lists.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "lib/base/core/result.h"

namespace rankd {

// As replace_file(). After a power cut the file is the old one or the whole new one. Only one
// process at a time may write a path.
Result<> replace_file_durably(const std::string& path, std::string_view data, mode_t mode);

// As make_directories().
Result<> make_directories_durably(const std::string& path, mode_t mode);

// Makes the creation, renaming or removal of `path` durable.
Result<> sync_folder_of(const std::string& path);

}  // namespace rankd
