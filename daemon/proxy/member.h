// The proxy on each host but rankrun's. A starter runs
//
//   rankd-proxy join [--settings FILE] [--name HOST]
//
// The member is its host's node, for as long as its Lifeline to the lead holds.
#pragma once

#include <string>

#include "lib/base/core/result.h"

namespace rankd {

inline constexpr const char* kJoinCommand = "join";

struct MemberOptions {
  std::string name;
  // Where the invitation is, if it is in a file.
  std::string invitation_file;
};

Result<> run_member(const MemberOptions& options);

}  // namespace rankd
