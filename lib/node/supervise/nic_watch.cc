#include "lib/node/supervise/nic_watch.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <cerrno>

namespace rankd {
namespace {

// The kernel announces the changes of interfaces, but an RDMA port need not have an interface.
constexpr std::chrono::seconds kNicPollGap(10);
// One change brings a burst of events.
constexpr std::chrono::milliseconds kLinkSettleTime(200);

}  // namespace

NicWatch::NicWatch(Loop& loop, std::function<void()> on_change)
    : on_change_(std::move(on_change)),
      poll_(loop, [this] { check(); }),
      recheck_(loop, [this] { check(); }) {
  Fd events(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE));
  const sockaddr_nl groups{.nl_family = AF_NETLINK,
                           .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
  if (events && bind(events.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof(groups)) == 0)
    events_.emplace(loop, std::move(events), [this] { handle_events(); });
  poll_.repeat(kNicPollGap);
  known_ = find_nics();
}

// What the events say does not matter, nor that some were lost.
void NicWatch::handle_events() {
  char ignored = 0;
  while (recv(events_->fd().get(), &ignored, 1, 0) > 0 || errno == ENOBUFS) errno = 0;
  recheck_.start_unless_running(kLinkSettleTime);
}

void NicWatch::check() {
  std::vector<Nic> found = find_nics();
  if (found == known_) return;
  known_ = std::move(found);
  on_change_();
}

}  // namespace rankd
