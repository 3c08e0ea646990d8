#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/cli/options/invocation.h"
#include "lib/net/transfer/file_list.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// A folder for result files is named with this prefix and a number.
inline constexpr std::string_view kResultFolderName = "rankrun-results.";

// Lists the files to preload, including everything inside a folder, and changes the spec to use
// them. A relative path below the working directory keeps its name on the nodes. Any other path
// keeps only its last component.
Result<FileList> find_preload_files(const PreloadRequest& request, v1::JobSpec& spec);

}  // namespace rankd
