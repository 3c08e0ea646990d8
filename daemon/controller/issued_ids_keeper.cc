#include "daemon/controller/issued_ids_keeper.h"

#include <algorithm>

#include "lib/base/os/clock.h"
#include "lib/base/os/process.h"
#include "lib/net/certs/revocation.h"

namespace rankd {

IssuedIdsKeeper::IssuedIdsKeeper(const std::string& state_folder, const StoredState& state,
                                 const TlsIdentity& identity)
    : file_(state_folder) {
  // A certificate's id is ISSUER:SERIAL.
  const std::string id = certificate_id(identity.holder.certificate).value_or("");
  authority_ = id.substr(0, id.find(':')) + "/";
  committed_.set_cluster(state.cluster.empty() ? authority_ + random_hex(8) : state.cluster);
  committed_.set_job(state.last_job);
  committed_.set_allocation(state.last_allocation);
}

// The ids that an earlier release stored name no cluster.
bool IssuedIdsKeeper::may_be_ours(const wire::IssuedIds& ids) const {
  return ids.cluster().empty() || ids.cluster() == cluster() ||
         ids.cluster().starts_with(authority_);
}

wire::IssuedIds IssuedIdsKeeper::remembered() const {
  return may_be_ours(file_.highest()) ? file_.highest() : wire::IssuedIds();
}

bool IssuedIdsKeeper::believes(const wire::IssuedIds& of_node) const {
  const bool is_unused = committed_.job() == 0 && committed_.allocation() == 0;
  return of_node.cluster() == cluster() || (is_unused && may_be_ours(of_node));
}

bool IssuedIdsKeeper::raise(const Changes& committed) {
  const auto raise_to = [this](uint64_t job, uint64_t allocation) {
    committed_.set_job(std::max(committed_.job(), job));
    committed_.set_allocation(std::max(committed_.allocation(), allocation));
  };
  if (const auto& floor = committed.number_floor) raise_to(floor->job(), floor->allocation());
  for (const wire::JobHeader& header : committed.new_jobs) raise_to(header.job(), 0);
  for (const wire::StoredAllocation& stored : committed.allocations)
    raise_to(0, stored.allocation().id());
  committed_.set_time_ns(wall_ns());
  return file_.raise(committed_);
}

}  // namespace rankd
