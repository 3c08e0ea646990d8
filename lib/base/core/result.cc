#include "lib/base/core/result.h"

#include <system_error>

namespace rankd {

Failure system_failure(int error_number, std::string_view what) {
  return fail_as(error_number == ENOENT ? ErrorKind::kNotFound : ErrorKind::kSystem, "{}: {}", what,
                 std::generic_category().message(error_number));
}

}  // namespace rankd
