// Lets several programs be the same rank at once, as in a one-rank task that runs `a & b`.
//
// When a client's connection closes, OpenPMIx drops every open fence request of that client's rank,
// so another program with the same rank would wait for ever. A thread therefore copies each
// client's bytes, and the server hears that a client has gone only once all of them have.
#pragma once

#include "lib/base/os/fd.h"

namespace rankd {

// Returns the socket to give the server in place of `client`. Any thread may call this.
Fd relay_shared_rank(Fd client);

}  // namespace rankd
