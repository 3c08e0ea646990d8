#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>

#include "lib/base/loop/worker.h"
#include "lib/node/routing/spool_quota.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// Answers the controller's requests to read and remove spooled output, and removes old spools, on a
// thread that may wait for the disk. It reads for one request at a time and takes the jobs in turn,
// so that many requests neither fill the memory nor keep another job's reader waiting. Only its
// loop may call it, and it must last until the process exits.
class SpoolService {
 public:
  // Sends an answer, and calls `on_sent` when there is room for the next.
  using Send = std::function<void(const wire::FromNode& answer, Task on_sent)>;

  SpoolService(Loop& loop, std::string folder, Send send, SpoolQuota::Callbacks enforcement);
  SpoolService(const SpoolService&) = delete;

  // Call this before the loop runs, and again when the settings may have changed.
  void configure(int64_t days_kept, const SpoolQuota::Limits& limits);
  SpoolQuota& quota() { return quota_; }

  void handle_request(const wire::ReadSpool& request);
  // Forgets the open requests, whose tickets mean nothing on the next link.
  void link_closed();

 private:
  void read_next();
  void check_awaited();
  void remove(const wire::ReadSpool& request);
  void remove_old();

  Loop& loop_;
  std::string folder_;
  int64_t days_kept_ = 0;
  Send send_;
  // The requests that wait their turn, by their job's namespace.
  std::map<std::string, std::deque<wire::ReadSpool>> waiting_;
  // The requests that wait for more output, each with the time at which it is answered anyway.
  std::deque<std::pair<wire::ReadSpool, int64_t>> awaited_;
  std::string last_served_;
  bool busy_ = false;
  uint64_t links_closed_ = 0;
  Worker worker_;
  SpoolQuota quota_;
  Timer removal_timer_;
  Timer await_timer_;
};

}  // namespace rankd
