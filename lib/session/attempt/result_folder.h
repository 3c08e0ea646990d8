#pragma once

#include <functional>
#include <string>

#include "lib/base/core/result.h"

namespace rankd {

// The folder to which the files come back that ranks have made among their preloaded ones. It is
// always a new one, so nothing of the caller's is replaced, and a run without results makes none.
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
