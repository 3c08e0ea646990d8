#include "lib/base/core/version.h"

namespace rankd {

std::string_view version() { return RANKD_VERSION; }

}  // namespace rankd
