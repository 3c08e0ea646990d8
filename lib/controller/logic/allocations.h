#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "lib/controller/logic/actions.h"
#include "lib/controller/logic/node_table.h"
#include "lib/controller/logic/store.h"

namespace rankd {

// The resources that resource managers have set aside. Each is also entered in the ledger.
class Allocations {
 public:
  Allocations(NodeTable& nodes, Actions& actions, const int64_t& now_ns)
      : nodes_(nodes), actions_(actions), now_ns_(now_ns) {}

  // Every lease starts anew, since nobody could renew it while there was no controller.
  Result<> restore(const StoredState& state);

  // Gives the new allocation's number. Fails with kConflict if it overlaps anything that is held.
  Result<uint64_t> create(v1::Allocation allocation, const v1::User& owner, const std::string& key);
  Result<> release(uint64_t id);

  using Hosts = google::protobuf::RepeatedPtrField<v1::Allocation::Host>;
  using Reservations = std::map<std::string, Reservation>;
  // What the allocation would have with these hosts, which it completes. Its own jobs are no
  // obstacle. The number is 0 for a new allocation.
  Result<Reservations> check(uint64_t id, Hosts& hosts, const std::set<JobId>& own_jobs);
  // Takes what check() has just given.
  void resize(uint64_t id, Hosts hosts, Reservations reservations);

  // Gives the lease's new end, or 0 if there is no lease. A renewal is not stored.
  Result<int64_t> renew(uint64_t id);
  void renew_all();
  // When each lease ends.
  const std::map<uint64_t, int64_t>& leases() const { return leases_; }

  uint64_t last_id() const { return last_id_; }
  void skip_to(uint64_t last_id) { last_id_ = last_id; }

  Result<const v1::Allocation*> find(uint64_t id) const;
  std::optional<uint64_t> find_key(const std::string& key) const;
  const std::map<uint64_t, wire::StoredAllocation>& all() const { return allocations_; }

 private:
  Result<Reservation> check_and_complete(uint64_t id, v1::Allocation::Host& host,
                                         const std::set<JobId>& own_jobs);

  NodeTable& nodes_;
  Actions& actions_;
  const int64_t& now_ns_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, int64_t> leases_;
  std::map<uint64_t, wire::StoredAllocation> allocations_;
};

}  // namespace rankd
