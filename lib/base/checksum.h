#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace rankd {

inline constexpr size_t kChecksumBytes = 8;

// 64-bit FNV-1a, low byte first. Stored files hold it, so it must never change.
inline std::string checksum(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  std::string sum;
  for (size_t at = 0; at < kChecksumBytes; ++at) sum += static_cast<char>(hash >> 8 * at);
  return sum;
}

}  // namespace rankd
