#include "lib/launch/personal/notify_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "lib/base/core/text.h"
#include "lib/base/os/process.h"

namespace rankd {

Result<NotifySocket> NotifySocket::open() {
  NotifySocket notify;
  notify.socket_ = Fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  notify.address_ = "@rankctl-" + random_hex(8);
  sockaddr_un address{.sun_family = AF_UNIX};
  notify.address_.copy(address.sun_path + 1, notify.address_.size() - 1, 1);
  const int on = 1;
  if (setsockopt(notify.fd(), SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) != 0 ||
      bind(notify.fd(), reinterpret_cast<sockaddr*>(&address),
           offsetof(sockaddr_un, sun_path) + notify.address_.size()) != 0) {
    return fail_errno("cannot listen for the daemons");
  }
  return notify;
}

void NotifySocket::advertise_in(Environment& environment) const {
  environment.erase_if([](std::string_view name) { return name.starts_with("WATCHDOG_"); });
  environment.set("NOTIFY_SOCKET", address_);
}

std::optional<pid_t> NotifySocket::next_ready() const {
  while (true) {
    std::array<char, 1024> text{};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
    iovec data{text.data(), text.size() - 1};
    msghdr message{.msg_iov = &data,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = control.size()};
    if (recvmsg(fd(), &message, 0) < 0) return std::nullopt;
    const cmsghdr* header = CMSG_FIRSTHDR(&message);
    if (header == nullptr || header->cmsg_type != SCM_CREDENTIALS) continue;
    ucred sender{};
    std::memcpy(&sender, CMSG_DATA(header), sizeof(sender));
    if (std::ranges::count(split(text.data(), '\n'), "READY=1") > 0) return sender.pid;
  }
}

}  // namespace rankd
