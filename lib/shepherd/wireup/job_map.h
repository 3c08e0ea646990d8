#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/sets/host_list.h"
#include "lib/base/sets/id_set.h"
#include "lib/model/job/layout.h"

namespace rankd {

// A wire::Launch, unpacked for look-ups: the node of every rank of the job, and the ranks and
// bindings on this node. A "local" number is an index into this node's ranks.
struct JobMap {
  explicit JobMap(wire::Launch from)
      : launch(std::move(from)),
        hosts(expand_host_list(launch.layout().hosts()).value()),
        node_of(nodes_of_ranks(launch.layout())) {}

  uint32_t size() const { return launch.layout().size(); }
  uint32_t universe_size() const {
    const uint32_t asked = launch.spec().universe_size();
    return std::max(size(), asked != 0 ? asked : launch.layout().slots());
  }
  RankSet all_ranks() const {
    RankSet ranks;
    ranks.insert(Rank(0), Rank(size() - 1));
    return ranks;
  }

  uint32_t local_size() const { return launch.node_plan().ranks_size(); }
  Rank rank(uint32_t local) const {
    return Rank(launch.node_plan().ranks(static_cast<int>(local)));
  }

  const v1::Binding& binding(uint32_t local) const {
    return launch.bindings(static_cast<int>(launch.node_plan().bindings(static_cast<int>(local))));
  }

  std::optional<uint32_t> local_rank(Rank rank) const {
    const auto& ranks = launch.node_plan().ranks();
    const auto found = std::ranges::lower_bound(ranks, rank.value);
    if (found == ranks.end() || *found != rank.value) return std::nullopt;
    return found - ranks.begin();
  }

  // The number under which a rank's output is labelled. A spawned job's numbers continue after
  // those of the earlier jobs, so no two ranks have the same label.
  Rank output_rank(Rank rank) const { return Rank(launch.first_output_rank() + rank.value); }

  uint32_t app(Rank rank) const { return app_of_rank(launch.layout().app_sizes(), rank); }

  // The ranks of each process set, by its name.
  std::map<std::string, RankSet> process_sets() const {
    std::map<std::string, RankSet> sets;
    uint32_t first = 0;
    for (int number = 0; const uint32_t count : launch.layout().app_sizes()) {
      for (const std::string& name : launch.spec().apps(number++).process_sets()) {
        if (count > 0) sets[name].insert(Rank(first), Rank(first + count - 1));
      }
      first += count;
    }
    return sets;
  }

  wire::Launch launch;
  std::vector<std::string> hosts;
  // For each rank, an index into `hosts`.
  std::vector<uint32_t> node_of;
};

// Whether the job is a sweep's task of one rank. Such a task is often a script that runs several
// MPI programs or another launcher, as it would under xargs.
inline bool is_lone_task(const JobMap& map) {
  return map.launch.spec().has_task() && map.size() == 1 && !map.launch.has_spawner();
}

}  // namespace rankd
