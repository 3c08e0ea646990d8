#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "lib/control/actions.h"
#include "lib/control/node_table.h"
#include "lib/control/store.h"

namespace rankd {

// The resources that resource managers have set aside. Each is also entered in the ledger.
class Allocations {
 public:
  Allocations(NodeTable& nodes, Actions& actions) : nodes_(nodes), actions_(actions) {}

  Result<> restore(const StoredState& state);

  // Gives the new allocation's number. Fails with kConflict if it overlaps anything that is held.
  Result<uint64_t> create(v1::Allocation allocation, uint32_t uid, const std::string& key);
  Result<> release(uint64_t id);

  Result<const v1::Allocation*> find(uint64_t id) const;
  std::optional<uint64_t> find_key(const std::string& key) const;
  const std::map<uint64_t, wire::StoredAllocation>& all() const { return allocations_; }

 private:
  Result<Reservation> check_and_complete(v1::Allocation::Host& host);

  NodeTable& nodes_;
  Actions& actions_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, wire::StoredAllocation> allocations_;
};

}  // namespace rankd
