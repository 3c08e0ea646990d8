// Where a system cluster keeps the files that its programs must agree on.
#pragma once

namespace rankd {

inline constexpr const char* kSystemControllerConfig = "/etc/rankd/rankctld.toml";
inline constexpr const char* kSystemNodeConfig = "/etc/rankd/rankd.toml";
inline constexpr const char* kSystemSocket = "/run/rankd/rankd.sock";

}  // namespace rankd
