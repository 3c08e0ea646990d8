// Stream sockets in the file system. A path may be longer than sockaddr_un allows.
#pragma once

#include <sys/types.h>

#include <string>

#include "lib/base/result.h"
#include "lib/os/fd.h"
#include "lib/os/process.h"

namespace rankd {

// Replaces a socket that is already there. The descriptor is non-blocking.
Result<Fd> listen_unix(const std::string& path, mode_t mode);

// The descriptor blocks. A listener whose queue stays full for 5 s is an error.
Result<Fd> connect_unix(const std::string& path);

// Who the kernel says is at the other end.
Result<Credentials> peer_credentials(const Fd& socket);

}  // namespace rankd
