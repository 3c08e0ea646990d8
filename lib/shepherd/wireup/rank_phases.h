#pragma once

#include <cstdint>
#include <vector>

#include "lib/shepherd/wireup/job_map.h"
#include "rankd/v1/status.pb.h"

namespace rankd {

// How far each of this node's ranks has come in wire-up. The phase decides the outcome of a rank
// that exits, and tells the user which ranks a stalled job is waiting for.
class RankPhases {
 public:
  explicit RankPhases(const JobMap& map) : map_(map), phases_(map.local_size()) {}

  // of(), connect() and finalize() accept only ranks of this node.
  v1::Phase of(Rank rank) const { return phases_[*map_.local_rank(rank)]; }
  void connect(Rank rank);
  void finalize(Rank rank) { phases_[*map_.local_rank(rank)] = v1::PHASE_FINALIZED; }

  // Moves the connected ranks among `members` into a fence, or out of it. Members on other nodes
  // are ignored.
  void set_in_fence(const RankSet& members, bool in_fence);

  bool any_connected() const { return any_connected_; }
  // The ranks that have connected and not finalized, whether or not they still run.
  size_t count_connected() const;
  // Returns a progress report in which only the field `phases` is set.
  v1::JobEvent::NodeProgress describe() const;

 private:
  const JobMap& map_;
  // By local rank.
  std::vector<v1::Phase> phases_;
  bool any_connected_ = false;
};

}  // namespace rankd
