#pragma once

#include <string>
#include <vector>

#include "lib/base/result.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// What --preload-binary and --preload-files ask for.
struct PreloadRequest {
  bool programs = false;
  std::vector<std::string> paths;
};

struct PreloadFile {
  // Here, and within the folder on each host.
  std::string source;
  std::string name;
  bool executable = false;
};

// Finds the files, with all that is in a folder, and changes the spec to use them. A relative path
// that stays below the working directory is kept; of any other, only the last part is.
Result<std::vector<PreloadFile>> find_preload_files(const PreloadRequest& request,
                                                    v1::JobSpec& spec);

}  // namespace rankd
