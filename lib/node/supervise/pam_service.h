#pragma once

#include <string>

#include "lib/base/core/result.h"

namespace rankd {

// Fails unless the service has a file of its own with an account stack. PAM would silently use the
// service "other" instead, which on Debian admits everybody.
Result<> check_pam_service(const std::string& service);

}  // namespace rankd
