// How a member gets its invitation.
//
// The head writes the invitation to the starter's stdin and closes that, which is all that most
// members need. But a starter may pass no stdin on, and a login file may read it. So the starter's
// command also has the head's *card*, which holds nothing secret: the head's release, addresses and
// public key. A member that finds no invitation on stdin makes a key pair, and writes the public
// key to its output. The head trusts that key because it came back through the starter. Both then
// derive the same secret, and the member fetches the invitation over TLS with it.
//
// A starter that carries neither stream leaves the invitation in a private file.
#pragma once

#include <unistd.h>

#include <optional>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"
#include "rankd/wire/launch.pb.h"

namespace rankd {

// The card is in a variable, so that a member of any release takes the command line.
inline constexpr const char* kHeadCardVariable = "RANKD_HEAD";

// "VERSION,PUBLIC_KEY,PORT,ADDRESS...".
std::string make_head_card(const wire::Invitation& invitation, const std::string& public_key);

// The member's public key, if this line of a starter's output has one.
std::optional<std::string> find_member_key(std::string_view line);

// Returns the value of kHeadCardVariable, and unsets it so that no child inherits it. Call it
// before starting threads.
std::string take_head_card();

struct InvitationSources {
  // If set, this is the only source.
  std::string file;
  // Empty for a member that the head has started with no starter.
  std::string card;
  int input = STDIN_FILENO;
};

// Blocks until the invitation has come, or cannot come.
Result<wire::Invitation> receive_invitation(const InvitationSources& sources);

// Tries the invitation's addresses, and gives the best "HOST:PORT" at which the head answers.
Result<std::string> find_head(const wire::Invitation& invitation);

}  // namespace rankd
