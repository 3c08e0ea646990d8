#include "lib/shepherd/pmix/pmix_sockets.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/base/os/loopback.h"
#include "lib/base/os/tcp.h"
#include "lib/shepherd/pmix/pmix_greeting.h"
#include "lib/shepherd/pmix/pmix_shared_rank.h"

namespace rankd {
namespace {

// A busy machine may take long to run the server's thread.
constexpr int kGuardLimitMs = 30'000;

// These flags are global because accept() and writev() have no context argument.
std::atomic<bool> acknowledges_at_once = false;
std::atomic<bool> clients_share_a_rank = false;
std::atomic<bool> guard_has_acted = false;

// For each client that is handed over, we open a connection of our own to wake the server. Our
// accept() then swaps the client for that wake-up connection.
struct HandedOver {
  Fd wake_up;
  Fd client;
};
std::mutex handing_over;
// Keyed by the local port of the wake-up connection.
std::map<uint16_t, HandedOver> handed_over;

std::mutex counting_clients;
// The inode of each client's socket, by descriptor. A changed inode shows that the descriptor has
// been closed and reused.
std::map<int, ino_t> client_sockets;

// 0 if the descriptor is closed.
ino_t inode_of(int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

void note_client(int fd) {
  const std::scoped_lock lock(counting_clients);
  client_sockets[fd] = inode_of(fd);
}

// The port is in the same place for IPv4 and IPv6.
uint16_t port_of(const sockaddr_storage& address) {
  return ntohs(reinterpret_cast<const sockaddr_in&>(address).sin_port);
}

// If `accepted` is a wake-up connection, returns the client that it stands for. Otherwise returns
// an empty Fd.
Fd receive_handed_over(const Fd& accepted) {
  sockaddr_storage peer{};
  socklen_t size = sizeof(peer);
  getpeername(accepted.get(), reinterpret_cast<sockaddr*>(&peer), &size);
  const std::scoped_lock lock(handing_over);
  auto entry = handed_over.extract(port_of(peer));
  return entry ? std::move(entry.mapped().client) : Fd();
}

void switch_on(int socket, int option) {
  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, option, &on, sizeof(on));
}

// The addresses on which this process accepts TCP connections.
std::vector<sockaddr_storage> find_listeners() {
  std::vector<sockaddr_storage> addresses;
  for (const std::string& name : list_directory("/proc/self/fd")) {
    const int fd = parse_number<int>(name).value_or(-1);
    int listens = 0;
    socklen_t size = sizeof(listens);
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) != 0 || listens == 0) continue;
    sockaddr_storage address{};
    size = sizeof(address);
    getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size);
    if (address.ss_family != AF_UNIX) addresses.push_back(address);
  }
  return addresses;
}

Failure unguarded(std::string_view why) {
  return fail_as(ErrorKind::kSystem,
                 "cannot keep other users from the PMIx server, because {}; use a shared OpenPMIx "
                 "of release 4.2, 5 or 6",
                 why);
}

}  // namespace

void acknowledge_clients_at_once() { acknowledges_at_once = true; }

void let_clients_share_a_rank(bool may_share) { clients_share_a_rank = may_share; }

size_t count_open_clients() {
  const std::scoped_lock lock(counting_clients);
  std::erase_if(client_sockets,
                [](const auto& client) { return inode_of(client.first) != client.second; });
  return client_sockets.size();
}

std::set<uint16_t> find_listening_ports() {
  std::set<uint16_t> ports;
  for (const sockaddr_storage& address : find_listeners()) ports.insert(port_of(address));
  return ports;
}

Result<ServerSocket> ServerSocket::find(const std::set<uint16_t>& other_ports) {
  std::vector<sockaddr_storage> listeners = find_listeners();
  std::erase_if(listeners,
                [&](const auto& address) { return other_ports.contains(port_of(address)); });
  if (listeners.size() != 1) return unguarded("it does not listen on exactly one TCP port");
  ServerSocket found;
  found.address_ = listeners.front();
  return found;
}

Result<Fd> ServerSocket::connect() const {
  Fd connection(socket(address_.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // Close with a reset, so that the port is not held in TIME_WAIT for a minute.
  const linger reset{.l_onoff = 1, .l_linger = 0};
  if (!connection ||
      setsockopt(connection.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) != 0 ||
      ::connect(connection.get(), reinterpret_cast<const sockaddr*>(&address_), sizeof(address_)) !=
          0) {
    return fail_errno("cannot connect to the PMIx server");
  }
  return connection;
}

Result<> ServerSocket::hand_over(Fd client) const {
  const std::scoped_lock lock(handing_over);
  Fd wake_up = RANKD_TRY(connect());
  const uint16_t port = local_port(wake_up);
  handed_over[port] = {std::move(wake_up), std::move(client)};
  return {};
}

Result<> check_guard(const ServerSocket& server) {
  const Fd connection = RANKD_TRY(server.connect());
  // Our accept() closes the test connection. A server that accepted it in another way would wait
  // for a greeting, and this shutdown makes that server close it too.
  shutdown(connection.get(), SHUT_WR);
  pollfd closed{.fd = connection.get(), .events = POLLIN};
  while (poll(&closed, 1, kGuardLimitMs) < 0 && errno == EINTR) {
  }
  if (!guard_has_acted) return unguarded("its connections do not pass through our accept()");
  return {};
}

}  // namespace rankd

// The server listens on loopback, believes the uid that a client states, and can be hung by any
// client that it refuses. So another user's connection is closed before the server sees it.
extern "C" int accept(int fd, sockaddr* addr, socklen_t* addr_len) {
  rankd::Fd connection(accept4(fd, addr, addr_len, SOCK_CLOEXEC));
  if (!connection) return -1;
  // The first connection is check_guard()'s, since no rank knows this port before the check has
  // finished.
  const bool is_first = !rankd::guard_has_acted.exchange(true);
  if (rankd::Fd client = rankd::receive_handed_over(connection)) {
    connection = std::move(client);
  } else if (is_first || !rankd::is_from_our_user(connection.get())) {
    // Some releases stop listening after any error from accept(). So return an unconnected socket
    // instead, which the server drops at its first read.
    connection = rankd::Fd();
    return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  }
  rankd::switch_on(connection.get(), TCP_NODELAY);
  if (rankd::clients_share_a_rank) connection = rankd::relay_shared_rank(std::move(connection));
  rankd::note_client(connection.get());
  return connection.release();
}

// The server reads a greeting's header and then its body with MSG_WAITALL, which nothing else in
// this process uses. It reads all later messages with read().
extern "C" ssize_t recv(int fd, void* buf, size_t n, int flags) {
  const ssize_t count = recvfrom(fd, buf, n, flags, nullptr, nullptr);
  if (count > 0 && flags == MSG_WAITALL)
    rankd::restate_identity({static_cast<char*>(buf), static_cast<size_t>(count)}, geteuid(),
                            getegid());
  return count;
}

// Clients leave Nagle's algorithm on, so of two requests in a row the second waits for our
// acknowledgement of the first. Each reply makes the kernel delay acknowledgements again, which
// would cost MPI_Finalize 40 ms.
extern "C" ssize_t writev(int fd, const iovec* iovec, int count) {
  const ssize_t written = syscall(SYS_writev, fd, iovec, count);
  if (written > 0 && rankd::acknowledges_at_once) rankd::switch_on(fd, TCP_QUICKACK);
  return written;
}
