#include "lib/base/core/version.h"

#include "release.h"

namespace rankd {

std::string_view version() { return RANKD_VERSION; }

std::string_view version_and_commit() { return RANKD_VERSION RANKD_COMMIT; }

}  // namespace rankd
