// TCP on loopback, which PMIx speaks and which every user of the host can reach.
#pragma once

#include <cstdint>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"

namespace rankd {

struct LoopbackListener {
  Fd socket;
  uint16_t port = 0;
};

// Listens on 127.0.0.1, at a port that the kernel chooses. The descriptor is non-blocking.
Result<LoopbackListener> listen_on_loopback();

// Asks the kernel whether the other end of an accepted connection belongs to this process's user.
bool is_from_our_user(int connection);

}  // namespace rankd
