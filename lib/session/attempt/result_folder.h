#pragma once

#include <functional>
#include <string>

#include "lib/base/core/result.h"

namespace rankd {

// The folder that receives result files, which are the files that ranks have made or changed among
// their preloaded ones. It is always a new folder, so none of the caller's files is replaced. A run
// without results makes no folder.
class ResultFolder {
 public:
  // `on_made` gets the folder's name in the working directory.
  explicit ResultFolder(std::function<void(const std::string& name)> on_made)
      : on_made_(std::move(on_made)) {}

  // Makes the folder at the first call.
  Result<std::string> path();

 private:
  std::function<void(const std::string&)> on_made_;
  std::string path_;
};

}  // namespace rankd
