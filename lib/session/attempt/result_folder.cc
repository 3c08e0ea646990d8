#include "lib/session/attempt/result_folder.h"

#include <sys/stat.h>

#include "lib/session/attempt/preload_files.h"

namespace rankd {

Result<std::string> ResultFolder::path() {
  for (uint32_t number = 1; path_.empty(); ++number) {
    const std::string name = fmt::format("{}{}", kResultFolderName, number);
    if (mkdir(name.c_str(), 0777) == 0) {
      on_made_(path_ = name);
    } else if (errno != EEXIST) {
      return fail_errno("cannot make {}", name);
    }
  }
  return path_;
}

}  // namespace rankd
