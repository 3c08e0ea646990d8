#include "lib/base/os/unix_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>

namespace rankd {
namespace {

// Calls bind or connect. A long path goes through a descriptor of its folder.
bool call_with_address(int (*call)(int, const sockaddr*, socklen_t), const Fd& socket,
                       std::string path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  Fd folder;
  if (const size_t slash = path.rfind('/');
      path.size() >= sizeof(address.sun_path) && slash != std::string::npos) {
    folder = Fd(open(path.substr(0, slash).c_str(), O_PATH | O_CLOEXEC));
    if (!folder) return false;
    path = fmt::format("/proc/self/fd/{}{}", folder.get(), path.substr(slash));
  }
  if (path.size() >= sizeof(address.sun_path)) {
    errno = ENAMETOOLONG;
    return false;
  }
  path.copy(address.sun_path, path.size());
  const socklen_t size = offsetof(sockaddr_un, sun_path) + path.size();
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) == 0;
}

std::optional<ucred> probe_abstract(const std::string& name) {
  const Fd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!call_with_address(connect, probe, '\0' + name)) return std::nullopt;
  ucred peer{};
  socklen_t size = sizeof(peer);
  getsockopt(probe.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

}  // namespace

Result<Fd> listen_unix(const std::string& path, mode_t mode) {
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  struct stat old{};
  if (lstat(path.c_str(), &old) == 0 && S_ISSOCK(old.st_mode)) unlink(path.c_str());
  if (!listener || !call_with_address(bind, listener, path) || chmod(path.c_str(), mode) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return fail_errno("cannot listen on {}", path);
  }
  return listener;
}

Result<Fd> connect_unix(const std::string& path) {
  Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval limit{.tv_sec = 5};
  if (!connection ||
      setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) != 0 ||
      !call_with_address(connect, connection, path)) {
    return fail_errno("cannot connect to {}", path);
  }
  return connection;
}

Result<Fd> listen_abstract(const std::string& name) {
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (listener && call_with_address(bind, listener, '\0' + name) &&
      listen(listener.get(), SOMAXCONN) == 0) {
    return listener;
  }
  if (errno == EADDRINUSE) return fail_as(ErrorKind::kBusy, "{} is taken", name);
  return fail_errno("cannot take the name {}", name);
}

std::optional<pid_t> find_abstract_listener(const std::string& name) {
  if (const std::optional<ucred> listener = probe_abstract(name)) return listener->pid;
  // A name that is bound but not listening also refuses the connection.
  const Result<Fd> taken = listen_abstract(name);
  return !taken && taken.error().kind == ErrorKind::kBusy ? std::optional(0) : std::nullopt;
}

bool is_abstract_listener(const std::string& name, uid_t uid, pid_t pid) {
  const std::optional<ucred> listener = probe_abstract(name);
  return listener && listener->uid == uid && listener->pid == pid;
}

Result<> send_unix_datagram(const std::string& address, std::string_view message) {
  const Fd sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!sender || !call_with_address(connect, sender, address) ||
      !write_all(sender.get(), message)) {
    return fail_errno("cannot send to {}", address);
  }
  return {};
}

Result<Credentials> peer_credentials(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return fail_errno("cannot identify the caller");
  }
  // The first call fails, and says how much room the groups need.
  size = 0;
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  std::vector<gid_t> groups(size / sizeof(gid_t));
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0) {
    return fail_errno("cannot read the caller's groups");
  }
  std::ranges::sort(groups);
  return Credentials{peer.uid, peer.gid, std::move(groups)};
}

}  // namespace rankd
