// How values go into the store's rows. A database checks its own structure but not what a row
// holds, and one flipped bit in a row could be a wrong exit code. So each stored message is sealed
// with a checksum.
#pragma once

#include <google/protobuf/message_lite.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/base/core/checksum.h"
#include "lib/controller/store/database.h"

namespace rankd {

inline int64_t whole(uint64_t number) { return static_cast<int64_t>(number); }

inline std::string seal(const std::string& bytes) { return bytes + checksum(bytes); }

inline std::string seal(const google::protobuf::MessageLite& message) {
  return seal(message.SerializeAsString());
}

// `database` is only named in the failure.
inline Result<> unseal(const Database& database, std::string_view sealed,
                       google::protobuf::MessageLite& message) {
  const std::string_view bytes = sealed.substr(0, sealed.size() - kChecksumBytes);
  if (sealed.size() < kChecksumBytes || checksum(bytes) != sealed.substr(bytes.size()) ||
      !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return fail_as(ErrorKind::kSystem, "{} is damaged: a stored {} fails its checksum",
                   database.name(), message.GetTypeName());
  }
  return {};
}

}  // namespace rankd
