#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "lib/base/core/backoff.h"
#include "lib/base/loop/loop.h"
#include "rankd/wire/launch.pb.h"

namespace rankd {

// A member leaves once it has been out of contact with its head for this long, by default.
inline constexpr std::chrono::seconds kHeadSilenceLimit(45);

// The same time for the members of one invitation. It is longer than the head's own silence limit,
// so that no member leaves while the head still waits for it.
std::chrono::milliseconds head_silence_limit(const wire::Invitation& invitation);

// Decides for the head when a member has gone for good, so that no job has to wait out the
// controller's silence limit. A closed connection alone proves nothing, since a live member
// connects again. A member has gone if
//
// - it says that it is leaving,
// - its starter has exited, unless the member is still connected, and either is giving its ranks
//   their grace period or was started by another member,
// - its connection has closed and its port refuses connections, which covers srun, because srun
//   outlives the member of one host, or
// - its connection has stayed closed for so long that it must have left.
class LossWatch {
 public:
  // Called at most once for each host.
  using OnLost = std::function<void(const std::string& host, const std::string& why)>;

  LossWatch(Loop& loop, OnLost on_lost) : loop_(loop), on_lost_(std::move(on_lost)) {}

  // How long the members stay without contact with the head.
  void set_silence_limit(std::chrono::milliseconds limit) { silence_limit_ = limit; }

  // The member has called from the IP address `address`.
  void link_opened(const wire::ToHead::Join& join, const std::string& address);
  void link_closed(const std::string& host);
  void starter_exited(const std::string& host, const std::string& how);
  void member_stops(const std::string& host) { member_of(host).is_stopping = true; }
  void member_leaves(const std::string& host, const std::string& why) { lose(host, why); }
  // The same for a member that never came up. Its starter's last words explain more than `why`, so
  // the loss waits a moment for that starter's exit.
  void member_fails(const std::string& host, const std::string& why);

  bool is_lost(const std::string& host) const;

 private:
  struct Member {
    Member(Loop& loop, Task on_time) : timer(loop, std::move(on_time)) {}

    std::string address;
    // Where the member listens, or 0.
    uint16_t port = 0;
    bool is_delegated = false;
    // The member has stayed connected after its starter's exit, which therefore explains no loss.
    bool has_outlived_starter = false;
    bool is_linked = false;
    bool is_stopping = false;
    bool is_lost = false;
    // Why the member counts as gone once the timer has run out. Empty if nothing says that it has.
    std::string verdict;
    // How the member's starter ended. Empty while the starter runs.
    std::string starter_exit;
    // A connection to the member's port that is being made.
    std::optional<FdWatch> probe;
    Backoff probe_pauses{Backoff::Pause(100), Backoff::Pause(15'000)};
    Timer timer;
  };

  Member& member_of(const std::string& host);
  void review(const std::string& host);
  void probe(const std::string& host);
  void lose(const std::string& host, const std::string& why);

  Loop& loop_;
  OnLost on_lost_;
  std::chrono::milliseconds silence_limit_ = kHeadSilenceLimit;
  std::map<std::string, Member> members_;
};

}  // namespace rankd
