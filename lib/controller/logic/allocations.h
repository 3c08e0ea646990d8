#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "lib/controller/logic/actions.h"
#include "lib/controller/logic/deadlines.h"
#include "lib/controller/logic/ledger.h"
#include "lib/controller/logic/store.h"

namespace rankd {

// The allocations: resources that resource managers have set aside. This class checks and stores
// each allocation, enters it in the Ledger, and sets the deadline of its lease.
class Allocations {
 public:
  Allocations(NodeTable& nodes, Ledger& ledger, Deadlines& deadlines, Actions& actions,
              const int64_t& now_ns)
      : nodes_(nodes), ledger_(ledger), deadlines_(deadlines), actions_(actions), now_ns_(now_ns) {}

  // Every lease starts anew, since no lease could be renewed while there was no controller.
  Result<> restore(const StoredState& state);

  // Gives the new allocation's number. Fails with kConflict if it overlaps anything that is held.
  Result<uint64_t> create(v1::Allocation allocation, const v1::User& owner, const std::string& key);
  Result<> release(uint64_t id);

  using Hosts = google::protobuf::RepeatedPtrField<v1::Allocation::Host>;
  using Reservations = std::map<std::string, Reservation>;
  // Checks that the allocation could have these hosts, fills in their defaults, and gives its part
  // of each node. `own_jobs` are no obstacle. `id` is 0 for a new allocation.
  Result<Reservations> check(uint64_t id, Hosts& hosts, const std::set<JobId>& own_jobs);
  // Applies a change that check() has just accepted.
  void resize(uint64_t id, Hosts hosts, Reservations reservations);

  // Gives the lease's new end, or 0 if there is no lease. A renewal is not stored.
  Result<int64_t> renew(uint64_t id);
  void renew_all();
  // kNever for an allocation without a lease.
  int64_t lease_end_ns(uint64_t id) const {
    return deadlines_.time_of({DeadlineId::Kind::kLease, id});
  }

  uint64_t last_id() const { return last_id_; }
  void skip_to(uint64_t last_id) { last_id_ = last_id; }

  Result<const v1::Allocation*> find(uint64_t id) const;
  std::optional<uint64_t> find_key(const std::string& key) const;
  const std::map<uint64_t, wire::StoredAllocation>& all() const { return allocations_; }

 private:
  Result<Reservation> check_and_complete(uint64_t id, v1::Allocation::Host& host,
                                         const std::set<JobId>& own_jobs);

  NodeTable& nodes_;
  Ledger& ledger_;
  Deadlines& deadlines_;
  Actions& actions_;
  const int64_t& now_ns_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, wire::StoredAllocation> allocations_;
};

}  // namespace rankd
