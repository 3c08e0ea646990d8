// The first message of a PMIx client, in which it states its uid and gid.
//
// The server refuses a client whose ids are not those under which its rank was registered, and a
// refusal hangs the server. Inside a user namespace, as in a rootless container, a rank sees other
// ids than the shepherd does. The kernel has already said who owns the connection, so the stated
// ids prove nothing more.
#pragma once

#include <sys/types.h>

#include <span>

namespace rankd {

// Makes the body of a client's greeting pass as that of `uid` and `gid`. Any other bytes are left
// alone, and so is a tool's greeting, whose ids the server compares only with each other.
void restate_identity(std::span<char> greeting, uid_t uid, gid_t gid);

}  // namespace rankd
