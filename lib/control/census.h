#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace rankd {

class JobTable;
class NodeTable;

// How much of a cluster is in each state, at one moment.
struct Census {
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
    // By a job, of this cluster or not.
    size_t held = 0;
    // By an allocation.
    size_t reserved = 0;
    // Its node is not up, or is drained.
    size_t unavailable = 0;
    size_t free = 0;
  };

  Nodes nodes;
  Jobs jobs;
  Cores cores;
};

Census take_census(NodeTable& nodes, JobTable& jobs);

}  // namespace rankd
