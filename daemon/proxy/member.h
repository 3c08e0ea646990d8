// The proxy on each host but rankrun's. A starter runs
//
//   rankd-proxy join [--settings FILE] [--name HOST]
//
// It lives until the lead releases it, its stdin ends, or it has been cut off for 45 s.
#pragma once

#include <string>

#include "lib/base/core/result.h"

namespace rankd {

inline constexpr const char* kJoinCommand = "join";
inline constexpr const char* kSettingsOption = "--settings";

struct MemberOptions {
  std::string name;
  // Where the invitation is, if not on stdin.
  std::string settings_file;
};

Result<> run_member(const MemberOptions& options);

}  // namespace rankd
