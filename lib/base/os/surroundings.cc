#include "lib/base/os/surroundings.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "lib/base/core/text.h"

namespace rankd {

bool output_streams_are_one_file() {
  struct stat out{};
  struct stat err{};
  return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
         out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

std::string temporary_root() {
  const char* value = getenv("TMPDIR");
  const std::string chosen = value == nullptr ? "" : value;
  const bool usable = chosen.starts_with('/') && to_valid_utf8(chosen) == chosen &&
                      access(chosen.c_str(), W_OK | X_OK) == 0;
  return usable ? chosen : "/tmp";
}

}  // namespace rankd
