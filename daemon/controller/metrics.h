#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/loop/loop.h"
#include "lib/controller/logic/actions.h"
#include "lib/controller/logic/cluster_stats.h"

namespace rankd {

// Serves Prometheus metrics over HTTP, from threads of its own. The cluster's state is counted only
// when a scrape asks for it, so jobs pay for nothing but a few counters.
class Metrics {
 public:
  // Gives nothing on a standby.
  using Count = std::function<std::optional<ClusterStats>()>;

  // `count` is called on the loop. Like Rpc, the result must last until the process exits.
  static Result<std::unique_ptr<Metrics>> serve(Loop& loop, const std::string& address,
                                                Count count);
  virtual ~Metrics() = default;

  virtual void count_ends(const Changes& committed) = 0;
  virtual void count_waits(const std::vector<int64_t>& waits_ns) = 0;
  virtual void count_commit(int64_t duration_ns, bool succeeded) = 0;
  virtual void set_certificate_expiry(int64_t expiry_ns) = 0;
};

}  // namespace rankd
