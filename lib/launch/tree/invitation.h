// How a member gets its wire::Invitation. The invitation holds a key, so it travels on the
// starter's stdin or in a private file, and never in a command line or a variable. It is three
// lines:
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

// The member's option that names the invitation's file, for a starter that passes no stdin on.
inline constexpr const char* kInvitationOption = "--settings";

std::string encode_invitation(const wire::Invitation& invitation);
// Fails, and names both versions, if the invitation is from another release.
Result<wire::Invitation> decode_invitation(std::string_view text);

// Waits for the invitation on a descriptor that stays open afterwards.
Result<wire::Invitation> read_invitation(int input);
// Reads the invitation from `file`, or from stdin if `file` is empty.
Result<wire::Invitation> receive_invitation(const std::string& file);

// Tries the invitation's addresses, and gives the best "HOST:PORT" at which the head answers.
Result<std::string> find_head(const wire::Invitation& invitation);

}  // namespace rankd
