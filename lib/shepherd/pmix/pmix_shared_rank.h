// Lets several programs be the same rank, as in a one-rank task that runs `a & b` or `a || b`.
//
// When a client's connection closes, OpenPMIx drops every open fence request of that client's rank.
// If the client has not finalized, the server also stops counting the rank for later fences. Either
// would hang the rank's other programs. A thread therefore copies each client's bytes. The server
// hears that clients have gone only when none has a request open, and only if they all finalized.
#pragma once

#include "lib/base/os/fd.h"

namespace rankd {

// Returns the socket to give the server in place of `client`. Any thread may call these.
Fd relay_shared_rank(Fd client);
// Call this before the server answers a client's PMIx_Finalize.
void count_finalized_client();

}  // namespace rankd
