#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace rankd {

inline constexpr size_t kChecksumBytes = 8;

// A 64-bit FNV-1a checksum, written with its low byte first. Stored files contain these checksums,
// so the algorithm must never change.
class Checksum {
 public:
  void add(std::string_view more) {
    for (const char byte : more) hash_ = (hash_ ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  }
  std::string bytes() const {
    std::string sum;
    for (size_t at = 0; at < kChecksumBytes; ++at) sum += static_cast<char>(hash_ >> 8 * at);
    return sum;
  }

 private:
  uint64_t hash_ = 0xcbf29ce484222325;
};

inline std::string checksum(std::string_view bytes) {
  Checksum sum;
  sum.add(bytes);
  return sum.bytes();
}

}  // namespace rankd
