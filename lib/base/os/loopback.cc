#include "lib/base/os/loopback.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <optional>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"

namespace rankd {
namespace {

// The far end of a connection, as its own socket sees it.
struct FarEnd {
  sockaddr_in from{};
  sockaddr_in to{};
};

std::optional<uid_t> ask_netlink(const FarEnd& end) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 query;
  } request{};
  request.header = {sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST};
  request.query = {.sdiag_family = AF_INET, .sdiag_protocol = IPPROTO_TCP, .idiag_states = ~0U};
  request.query.id = {end.from.sin_port,
                      end.to.sin_port,
                      {end.from.sin_addr.s_addr},
                      {end.to.sin_addr.s_addr},
                      0,
                      {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
  struct {
    nlmsghdr header;
    inet_diag_msg socket;
    std::array<char, 1024> attributes;
  } reply{};
  const Fd netlink(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!netlink || send(netlink.get(), &request, sizeof(request), 0) < 0 ||
      recv(netlink.get(), &reply, sizeof(reply), 0) < 0 ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  // The kernel reports root as the owner of a closing socket, so trust only an established one.
  return reply.socket.idiag_state == TCP_ESTABLISHED ? reply.socket.idiag_uid : uid_t(-1);
}

// The fallback for kernels without the inet_diag module. It is slower, as it reads every socket.
std::optional<uid_t> ask_proc(const FarEnd& end) {
  const auto text = [](const sockaddr_in& address) {
    return fmt::format("{:08X}:{:04X}", address.sin_addr.s_addr, ntohs(address.sin_port));
  };
  const std::string wanted = fmt::format(" {} {} 01 ", text(end.from), text(end.to));
  const std::string table = read_file("/proc/net/tcp").value_or("");
  const size_t at = table.find(wanted);
  if (at == std::string::npos) return std::nullopt;
  const auto fields = split_words(std::string_view(table).substr(at, table.find('\n', at) - at));
  return fields.size() > 6 ? parse_number<uid_t>(fields[6]) : std::nullopt;
}

}  // namespace

Result<LoopbackListener> listen_on_loopback() {
  Fd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  if (!listener || bind(listener.get(), name, size) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0 || getsockname(listener.get(), name, &size) != 0) {
    return fail_errno("cannot listen on loopback");
  }
  return LoopbackListener{std::move(listener), ntohs(address.sin_port)};
}

bool is_from_our_user(int connection) {
  FarEnd end;
  socklen_t size = sizeof(sockaddr_in);
  if (getpeername(connection, reinterpret_cast<sockaddr*>(&end.from), &size) != 0 ||
      getsockname(connection, reinterpret_cast<sockaddr*>(&end.to), &size) != 0 ||
      end.from.sin_family != AF_INET) {
    return false;
  }
  std::optional<uid_t> owner = ask_netlink(end);
  if (!owner) owner = ask_proc(end);
  return owner == geteuid();
}

}  // namespace rankd
