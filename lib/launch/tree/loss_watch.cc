#include "lib/launch/tree/loss_watch.h"

#include <sys/socket.h>

#include <algorithm>

#include "lib/base/os/tcp.h"

namespace rankd {
namespace {

using std::chrono::milliseconds;

// A member and its starter often end together, as when a scheduler sends SIGTERM to both. After
// hearing of one, the head waits this long to hear from the other.
constexpr milliseconds kSecondReportLimit(1000);

}  // namespace

milliseconds head_silence_limit(const wire::Invitation& invitation) {
  constexpr milliseconds kLeastMargin(5000);
  if (invitation.silence_limit_ms() == 0) return kHeadSilenceLimit;
  const milliseconds limit(invitation.silence_limit_ms());
  return limit + std::max(limit / 2, kLeastMargin);
}

LossWatch::Member& LossWatch::member_of(const std::string& host) {
  return members_.try_emplace(host, loop_, [this, host] { review(host); }).first->second;
}

bool LossWatch::is_lost(const std::string& host) const {
  const auto found = members_.find(host);
  return found != members_.end() && found->second.is_lost;
}

void LossWatch::link_opened(const wire::ToHead::Join& join, const std::string& address) {
  Member& member = member_of(join.host());
  member.address = address;
  member.port = static_cast<uint16_t>(join.port());
  member.is_delegated = join.delegated();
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
  const bool needs_no_starter = member.is_linked && (member.is_stopping || member.is_delegated);
  const bool has_lost_starter = !member.starter_exit.empty();
  if (!member.verdict.empty()) {
    lose(host, member.verdict);
  } else if (has_lost_starter && !needs_no_starter) {
    lose(host, "its connection has closed");
  } else if (member.is_linked) {
    member.has_outlived_starter = has_lost_starter && member.is_delegated;
  } else if (member.port != 0 && !member.probe_pauses.has_reached_longest()) {
    probe(host);
  } else {
    member.verdict = "it has not connected again";
    member.timer.start(silence_limit_ + kSecondReportLimit);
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
  on_lost_(host,
           member.starter_exit.empty() || member.has_outlived_starter ? why : member.starter_exit);
}

}  // namespace rankd
