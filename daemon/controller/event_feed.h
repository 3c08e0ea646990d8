#pragma once

#include <cstdint>
#include <functional>

#include "lib/controller/logic/store.h"
#include "lib/net/grpc/rpc.h"

namespace rankd {

// Serves one call of WatchCluster. The feed reads events from the store only as fast as the caller
// takes them, so a slow caller costs no memory.
class EventFeed {
 public:
  // `kept` is how many past events the store keeps for callers to resume from. `on_failure` may
  // destroy the feed.
  EventFeed(Loop& loop, Store& store, RpcStream& stream, uint64_t offset, uint64_t kept,
            std::function<void(const Error&)> on_failure);

  // Call it when more events have been committed.
  void wake() { timer_.start_unless_running({}); }

 private:
  Result<> send_some();

  Store& store_;
  RpcStream& stream_;
  uint64_t next_;
  uint64_t kept_;
  Timer timer_;
};

}  // namespace rankd
