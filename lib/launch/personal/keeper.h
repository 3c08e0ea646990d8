// `rankctl keeper`, the process that stays behind for the tethers that one `rankctl up` has
// started. The keeper is their head: it starts them with a HostStarter, reads their starters'
// output, and holds each host's FIFO (see tethered_nodes.h) for as long as that host's tether
// lives. The keeper exits when its last tether has gone, and a write to any of its FIFOs makes it
// release them all.
//
// The keeper's stdin is a socket to `rankctl up`, with frames of wire::ToKeeper and FromKeeper.
#pragma once

namespace rankd {

inline constexpr const char* kKeeperCommand = "keeper";

// Returns once the tethers have ended. Failures are reported on stdin's socket.
void keep_tethers();

}  // namespace rankd
