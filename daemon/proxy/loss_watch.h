#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "lib/base/loop/loop.h"

namespace rankd {

// Decides for the lead when a member has gone for good, so that the job need not wait out the
// silence limit for it. A closed link alone proves nothing, since a live member connects again.
// A member has gone if
//
// - it says that it is leaving,
// - its starter has exited, unless it is giving its ranks their grace period, or
// - its link has closed and its port refuses connections. This covers srun, which outlives the
//   member of one host, and a member whose starter ran on a host that has gone too.
class LossWatch {
 public:
  // Called at most once for each host.
  using OnLost = std::function<void(const std::string& host, const std::string& why)>;

  LossWatch(Loop& loop, OnLost on_lost) : loop_(loop), on_lost_(std::move(on_lost)) {}

  // `address` is the "IP:PORT" on which the member listens.
  void link_opened(const std::string& host, const std::string& address);
  void link_closed(const std::string& host);
  void starter_exited(const std::string& host, const std::string& how);
  void member_stops(const std::string& host) { member_of(host).is_stopping = true; }
  void member_leaves(const std::string& host, const std::string& why) { lose(host, why); }

  bool is_lost(const std::string& host) const;

 private:
  struct Member {
    Member(Loop& loop, Task on_time) : timer(loop, std::move(on_time)) {}

    std::string address;
    bool is_linked = false;
    bool is_stopping = false;
    bool is_lost = false;
    // How its starter ended. Empty while that runs.
    std::string starter_exit;
    // A connection to its port that is being made.
    std::optional<FdWatch> probe;
    std::chrono::milliseconds probe_delay{};
    Timer timer;
  };

  Member& member_of(const std::string& host);
  void review(const std::string& host);
  void probe(const std::string& host);
  void lose(const std::string& host, const std::string& why);

  Loop& loop_;
  OnLost on_lost_;
  std::map<std::string, Member> members_;
};

}  // namespace rankd
