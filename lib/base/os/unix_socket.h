// Unix sockets. A path may be longer than sockaddr_un allows.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"
#include "lib/base/os/process.h"

namespace rankd {

// Listens at `path`, and replaces a socket that is already there. The descriptor is non-blocking.
Result<Fd> listen_unix(const std::string& path, mode_t mode);

// Gives a blocking descriptor. Fails if the listener's queue stays full for 5 s.
Result<Fd> connect_unix(const std::string& path);

// Holds a name in the abstract socket namespace until the descriptor is closed. Fails with kBusy if
// another socket has the name.
Result<Fd> listen_abstract(const std::string& name);

// The pid of the process that listens on that abstract name, or nothing if none does. The pid is 0
// if the kernel does not say.
std::optional<pid_t> find_abstract_listener(const std::string& name);

// Whether the process `pid` of the user `uid` listens on the abstract name. Never blocks.
bool is_abstract_listener(const std::string& name, uid_t uid, pid_t pid);

// An address that starts with a null character is in the abstract namespace.
Result<> send_unix_datagram(const std::string& address, std::string_view message);

// The user at the other end of the socket, as the kernel reports it.
Result<Credentials> peer_credentials(const Fd& socket);

}  // namespace rankd
