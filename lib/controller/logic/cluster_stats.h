#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace rankd {

class JobTable;
class Ledger;
class NodeTable;
struct Changes;

// How much of a cluster is in each state, at one moment.
struct ClusterStats {
  struct Nodes {
    size_t up = 0;
    size_t silent = 0;
    size_t down = 0;
    // A drained node is also counted in one of the states above.
    size_t drained = 0;
    // The earliest expiry of any node's certificate.
    std::optional<int64_t> certificate_expiry_ns;
    // Each node's name, and the first of "down", "silent", "drained", "checking" and "up" that
    // fits.
    std::vector<std::pair<std::string, const char*>> states;
  };

  struct Jobs {
    size_t waiting = 0;
    size_t running = 0;
    size_t stopping = 0;
    // For how long the oldest of the waiting jobs has waited.
    int64_t longest_wait_ns = 0;
  };

  // Each core, GPU or byte counts in the first of these fields that applies to it.
  struct Amounts {
    // Held by a job, of this cluster or of another launcher.
    size_t held = 0;
    // Set aside by an allocation.
    size_t reserved = 0;
    // On a node that takes no jobs.
    size_t unavailable = 0;
    size_t free = 0;
  };

  Nodes nodes;
  Jobs jobs;
  Amounts cores;
  Amounts gpus;
  // What allocations have set aside counts as held.
  Amounts memory_bytes;
};

ClusterStats collect_stats(NodeTable& nodes, const Ledger& ledger, JobTable& jobs, int64_t now_ns);

// For each job that these changes launch, the time since its submission.
std::vector<int64_t> collect_waits(JobTable& jobs, const Changes& changes);

}  // namespace rankd
