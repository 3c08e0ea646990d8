#include "daemon/proxy/loss_watch.h"

#include <sys/socket.h>

#include "lib/base/os/tcp.h"
#include "lib/base/sets/host_name.h"

namespace rankd {
namespace {

using std::chrono::milliseconds;

// A scheduler's SIGTERM may end a starter and reach its member at the same moment. The member has
// this long to say so.
constexpr milliseconds kStoppingNewsLimit(1000);
// The first probe waits for the starter's exit, which explains more. Each delay is twice the last.
constexpr milliseconds kFirstProbeDelay(100);
constexpr milliseconds kLongestProbeDelay(15'000);

}  // namespace

LossWatch::Member& LossWatch::member_of(const std::string& host) {
  return members_.try_emplace(host, loop_, [this, host] { review(host); }).first->second;
}

bool LossWatch::is_lost(const std::string& host) const {
  const auto found = members_.find(host);
  return found != members_.end() && found->second.is_lost;
}

void LossWatch::link_opened(const std::string& host, const std::string& address) {
  Member& member = member_of(host);
  member.address = address;
  member.is_linked = true;
  member.probe.reset();
}

void LossWatch::link_closed(const std::string& host) {
  Member& member = member_of(host);
  member.is_linked = false;
  member.probe_delay = kFirstProbeDelay;
  member.timer.start(member.starter_exit.empty() ? kFirstProbeDelay : milliseconds(0));
}

void LossWatch::starter_exited(const std::string& host, const std::string& how) {
  Member& member = member_of(host);
  member.starter_exit = how;
  member.timer.start(member.is_linked ? kStoppingNewsLimit : milliseconds(0));
}

void LossWatch::review(const std::string& host) {
  const Member& member = member_of(host);
  if (member.is_lost) return;
  if (!member.starter_exit.empty() && !(member.is_stopping && member.is_linked)) {
    lose(host, member.starter_exit);
  } else if (!member.is_linked) {
    probe(host);
  }
}

void LossWatch::probe(const std::string& host) {
  Member& member = member_of(host);
  member.probe_delay *= 2;
  if (member.probe_delay < kLongestProbeDelay) member.timer.start(member.probe_delay);
  const Address address = parse_address(member.address).value_or(Address());
  Result<Fd> socket = begin_connecting(address.host, address.port);
  if (!socket) return;
  member.probe.emplace(loop_, *std::move(socket), [this, host, &member] {
    int error_number = 0;
    socklen_t size = sizeof(error_number);
    getsockopt(member.probe->fd().get(), SOL_SOCKET, SO_ERROR, &error_number, &size);
    member.probe.reset();
    if (error_number == ECONNREFUSED) lose(host, "its process has ended");
  });
  member.probe->wait_for(false, true);
}

void LossWatch::lose(const std::string& host, const std::string& why) {
  Member& member = member_of(host);
  if (std::exchange(member.is_lost, true)) return;
  on_lost_(host, member.starter_exit.empty() ? why : member.starter_exit);
}

}  // namespace rankd
