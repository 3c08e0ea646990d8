#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/cli/options/invocation.h"
#include "lib/net/transfer/file_list.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// The folders to which results come back have this name, and a number.
inline constexpr std::string_view kResultFolderName = "rankrun-results.";

// Finds the files, with all that is in a folder, and changes the spec to use them. A relative path
// that stays below the working directory is kept; of any other, only the last part is.
Result<FileList> find_preload_files(const PreloadRequest& request, v1::JobSpec& spec);

}  // namespace rankd
