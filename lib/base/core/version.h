#pragma once

#include <cstdint>
#include <string_view>

namespace rankd {

// The release number, from the top CMakeLists.txt. All hosts of one job must run the same release.
std::string_view version();
// What --version prints: the release and, for a build from a git checkout, its commit in brackets.
std::string_view version_and_commit();

// The version of the internal protocols in proto/rankd/wire. New fields do not change it; only a
// change that an older peer would misread does.
inline constexpr uint32_t kProtocolVersion = 1;

}  // namespace rankd
