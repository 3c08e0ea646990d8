#pragma once

#include <cstdint>
#include <string_view>

namespace rankd {

// The release, such as "0.1.0".
std::string_view version();

// The version of the internal protocols in proto/rankd/wire. New fields do not change it; only a
// change that an older peer would misread does.
inline constexpr uint32_t kProtocolVersion = 1;

}  // namespace rankd
