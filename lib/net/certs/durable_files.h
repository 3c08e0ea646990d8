// File operations whose result is on the disk when the call returns, for keys and revocation lists.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "lib/base/core/result.h"

namespace rankd {

// Like replace_file(), but after a power cut the file is either the old one or the whole new one.
// Only one process at a time may write to a path.
Result<> replace_file_durably(const std::string& path, std::string_view data, mode_t mode);

// Like make_directories(), but the new folders survive a power cut.
Result<> make_directories_durably(const std::string& path, mode_t mode);

// Makes the creation, renaming or removal of `path` durable.
Result<> sync_folder_of(const std::string& path);

}  // namespace rankd
