// The text of a wire::Invitation. The invitation holds a key, so it is never in a command line or
// a variable: introduction.h says how it travels. It is three lines:
//
//   rankd VERSION
//   the serialized message, in base64
//   end
//
// Every release must keep the first line and the last. They let a member of any other release name
// both versions, without reading the line between them.
#pragma once

#include <string>
#include <string_view>

#include "lib/base/core/result.h"
#include "rankd/wire/launch.pb.h"

namespace rankd {

// The member's option that names the invitation's file, if the invitation is in one.
inline constexpr const char* kInvitationOption = "--settings";
inline constexpr size_t kLongestInvitation = 1 << 16;

std::string encode_invitation(const wire::Invitation& invitation);
// Fails with kConflict, and names both versions, if the first line is from another release.
Result<wire::Invitation> decode_invitation(std::string_view text);

// Fails in the same way unless the head's version is ours.
Result<> check_head_version(std::string_view head_version);

}  // namespace rankd
