#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace rankd {

class JobTable;
class NodeTable;

// How much of a cluster is in each state, at one moment.
struct ClusterStats {
  struct Nodes {
    size_t up = 0;
    size_t silent = 0;
    size_t down = 0;
    // These are also in one of the states above.
    size_t drained = 0;
    // When the first of their certificates expires.
    std::optional<int64_t> certificate_expiry_ns;
  };

  struct Jobs {
    size_t waiting = 0;
    size_t running = 0;
    size_t stopping = 0;
  };

  // Each core counts in the first of these that fits it.
  struct Cores {
    // Held by a job, of this cluster or of another launcher.
    size_t held = 0;
    // Set aside by an allocation.
    size_t reserved = 0;
    // On a node that is drained or not up.
    size_t unavailable = 0;
    size_t free = 0;
  };

  Nodes nodes;
  Jobs jobs;
  Cores cores;
};

ClusterStats collect_stats(NodeTable& nodes, JobTable& jobs);

}  // namespace rankd
