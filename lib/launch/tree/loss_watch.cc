#include "lib/launch/tree/loss_watch.h"

#include <sys/socket.h>

#include "lib/base/os/tcp.h"

namespace rankd {
namespace {

using std::chrono::milliseconds;

// A member and its starter often end together, as when a scheduler sends SIGTERM to both. After
// hearing of one, the head waits this long to hear from the other.
constexpr milliseconds kSecondReportLimit(1000);

}  // namespace

LossWatch::Member& LossWatch::member_of(const std::string& host) {
  return members_.try_emplace(host, loop_, [this, host] { review(host); }).first->second;
}

bool LossWatch::is_lost(const std::string& host) const {
  const auto found = members_.find(host);
  return found != members_.end() && found->second.is_lost;
}

void LossWatch::link_opened(const std::string& host, const std::string& address, uint16_t port) {
  Member& member = member_of(host);
  member.address = address;
  member.port = port;
  member.is_linked = true;
  member.verdict.clear();
  member.probe.reset();
}

void LossWatch::link_closed(const std::string& host) {
  Member& member = member_of(host);
  member.is_linked = false;
  member.probe_pauses.reset();
  // The first probe waits for the starter's exit, which would explain more.
  member.timer.start(member.starter_exit.empty() ? member.probe_pauses.next() : milliseconds(0));
}

void LossWatch::starter_exited(const std::string& host, const std::string& how) {
  Member& member = member_of(host);
  if (member.starter_exit.empty()) member.starter_exit = how;
  member.timer.start(member.is_linked ? kSecondReportLimit : milliseconds(0));
}

void LossWatch::member_fails(const std::string& host, const std::string& why) {
  Member& member = member_of(host);
  member.verdict = why;
  member.timer.start(kSecondReportLimit);
}

void LossWatch::review(const std::string& host) {
  Member& member = member_of(host);
  if (member.is_lost) return;
  const bool is_in_grace = member.is_stopping && member.is_linked;
  if (!member.verdict.empty() || (!member.starter_exit.empty() && !is_in_grace)) {
    lose(host, member.verdict);
  } else if (member.is_linked) {
    return;
  } else if (member.port != 0 && !member.probe_pauses.has_reached_longest()) {
    probe(host);
  } else {
    member.verdict = "it has not connected again";
    member.timer.start(kHeadSilenceLimit + kSecondReportLimit);
  }
}

void LossWatch::probe(const std::string& host) {
  Member& member = member_of(host);
  member.timer.start(member.probe_pauses.next());
  Result<Fd> socket = begin_connecting(member.address, member.port);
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
