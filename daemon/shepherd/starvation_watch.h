#pragma once

#include <bitset>
#include <functional>
#include <map>
#include <memory>

#include "lib/model/topology/topology.h"
#include "lib/node/supervise/host_claims.h"
#include "lib/shepherd/inspect/process_tree.h"
#include "lib/shepherd/inspect/usage.h"
#include "lib/shepherd/ranks/ranks.h"

namespace rankd {

// Notices a bound rank that keeps more threads ready to run than it has CPUs. If the plan has spare
// CPUs, the watch claims the free ones until the job ends, and widens all of this node's ranks onto
// them. The watch samples rarely, unless a rank has lately lacked CPUs.
class StarvationWatch {
 public:
  // `report` gets the first finding, and each widening.
  StarvationWatch(Loop& loop, const JobMap& map, const Ranks& ranks,
                  std::function<void(v1::Starvation)> report);
  StarvationWatch(const StarvationWatch&) = delete;

 private:
  // A rank's last few looks, with a bit for each in which it lacked CPUs.
  struct Looks {
    std::bitset<7> starved;
    uint32_t most_threads = 0;
  };

  uint32_t count_ready_threads(const ProcessTree& tree, pid_t pid, uint32_t local);
  void look();
  void handle_finding(const ProcessTree& tree, uint32_t local, uint32_t threads);
  bool widen(const ProcessTree& tree, uint32_t threads);
  CpuSet find_free_cpus() const;

  const JobMap& map_;
  const Ranks& ranks_;
  std::function<void(v1::Starvation)> report_;
  // By local rank.
  std::vector<CpuSet> masks_;
  std::map<uint32_t, Looks> looks_;
  std::map<uint32_t, UsageReading> readings_;
  CpuSet spare_;
  // Discovered at the first finding.
  std::shared_ptr<const Topology> topology_;
  HostClaims claims_;
  uint32_t reports_ = 0;
  std::chrono::milliseconds calm_gap_;
  Timer timer_;
};

}  // namespace rankd
