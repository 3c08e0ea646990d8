#include "lib/controller/logic/allocations.h"

#include <algorithm>

#include "lib/model/job/labels.h"
#include "lib/report/usage_text.h"

namespace rankd {
namespace {

Result<Reservation> read_reservation(const v1::Allocation::Host& host) {
  Reservation reservation;
  reservation.cpus = RANKD_TRY(CpuSet::parse(host.cpus()));
  reservation.gpus = RANKD_TRY(GpuSet::parse(host.gpus()));
  reservation.mems = RANKD_TRY(NumaSet::parse(host.mems()));
  reservation.memory_bytes = host.memory_bytes();
  return reservation;
}

}  // namespace

Result<> Allocations::restore(const StoredState& state) {
  last_id_ = state.last_allocation;
  for (const wire::StoredAllocation& stored : state.allocations) {
    const uint64_t id = stored.allocation().id();
    for (const v1::Allocation::Host& host : stored.allocation().hosts()) {
      ledger_.reserve(
          id, nodes_.at(host.name()),
          RANKD_TRY(within(fmt::format("stored allocation {}", id), read_reservation(host))));
    }
    allocations_[id] = stored;
  }
  renew_all();
  return {};
}

Result<Reservation> Allocations::check_and_complete(uint64_t id, v1::Allocation::Host& host,
                                                    const std::set<JobId>& own_jobs) {
  const Node* node = nodes_.find(host.name());
  if (node == nullptr) return fail_as(ErrorKind::kNotFound, "the cluster has no such node");
  Reservation wanted = RANKD_TRY(read_reservation(host));
  if (host.cpus().empty()) wanted.cpus = node->cpus;
  host.set_cpus(wanted.cpus.to_string());
  // What the allocation keeps is not checked again, so its node may be out of service.
  CpuSet cpus = wanted.cpus;
  GpuSet gpus = wanted.gpus;
  const NodeHoldings& holdings = ledger_.on(*node);
  const auto kept = holdings.allocations.find(id);
  if (kept != holdings.allocations.end()) {
    cpus -= kept->second.cpus;
    gpus -= kept->second.gpus;
  }
  if (wanted.cpus.empty() || !node->cpus.includes(cpus)) {
    return fail("it offers CPUs \"{}\", not \"{}\"", node->cpus.to_string(), host.cpus());
  }
  if (!node->gpus.includes(gpus)) {
    return fail("it offers GPUs \"{}\", not \"{}\"", node->gpus.to_string(), host.gpus());
  }
  if (const NumaSet& present = node->topology->numa_nodes(); !present.includes(wanted.mems)) {
    return fail("it has memory nodes \"{}\", not \"{}\"", present.to_string(), host.mems());
  }
  if (wanted.memory_bytes > node->memory_bytes()) {
    return fail("it has {} of memory for jobs, not {}", name_bytes(node->memory_bytes()),
                name_bytes(wanted.memory_bytes));
  }
  const uint64_t had =
      kept == holdings.allocations.end() ? 0 : reserved_memory_bytes(*node, kept->second);
  if (cpus.empty() && gpus.empty() && reserved_memory_bytes(*node, wanted) <= had) return wanted;
  NodeHoldings others = holdings;
  std::erase_if(others.jobs, [&](const auto& entry) { return own_jobs.contains(entry.first); });
  others.allocations.erase(id);
  // No job has this uid, so what jobs only share stands in the way too.
  const NodeOffer offer = make_offer(*node, others, {.uid = UINT32_MAX});
  if (!offer.unavailable.empty())
    return fail_as(ErrorKind::kConflict, "it is {}", offer.unavailable);
  if (node->state != v1::NODE_STATE_UP) {
    return fail_as(ErrorKind::kUnavailable, "it is out of contact");
  }
  // Jobs hold whole cores, so two allocations that split one could never both use it.
  const CpuSet cores = node->topology->whole_cores(cpus);
  for (const Holding& holding : offer.holdings) {
    const bool on_cpus = holding.cpus.intersects(cores);
    if (!on_cpus && !holding.gpus.intersects(gpus)) continue;
    return fail_as(
        ErrorKind::kConflict, "{} holds {} {}", holding.holder, on_cpus ? "CPUs" : "GPUs",
        on_cpus ? (holding.cpus & cores).to_string() : (holding.gpus & gpus).to_string());
  }
  const uint64_t free =
      node->memory_bytes() - std::min(node->memory_bytes(), held_memory_bytes(*node, others));
  if (const uint64_t needed = reserved_memory_bytes(*node, wanted); needed > std::max(free, had)) {
    return fail_as(ErrorKind::kConflict, "{} of its memory is free, not {}", name_bytes(free),
                   name_bytes(needed));
  }
  return wanted;
}

Result<Allocations::Reservations> Allocations::check(uint64_t id, Hosts& hosts,
                                                     const std::set<JobId>& own_jobs) {
  if (hosts.empty()) return fail("an allocation needs a host");
  Reservations by_host;
  for (v1::Allocation::Host& host : hosts) {
    if (by_host.contains(host.name())) return fail("host {} is listed twice", host.name());
    by_host[host.name()] =
        RANKD_TRY(within("host " + host.name(), check_and_complete(id, host, own_jobs)));
  }
  return by_host;
}

Result<uint64_t> Allocations::create(v1::Allocation allocation, const v1::User& owner,
                                     const std::string& key) {
  constexpr uint64_t kLongestLeaseMs = uint64_t{100} * 365 * kDay / kMillisecond;
  if (allocation.user().empty()) return fail("an allocation needs a user");
  if (allocation.lease_ms() > kLongestLeaseMs) return fail("a lease may be at most 100 years");
  RANKD_TRY(check_labels(allocation.labels()));
  Hosts hosts;
  hosts.Swap(allocation.mutable_hosts());
  Reservations reservations = RANKD_TRY(check(0, hosts, {}));
  allocation.set_id(++last_id_);
  allocation.clear_expiry_ns();
  wire::StoredAllocation& stored = allocations_[last_id_];
  *stored.mutable_allocation() = std::move(allocation);
  stored.set_key(key);
  stored.set_uid(owner.uid());
  *stored.mutable_owner() = owner;
  resize(last_id_, std::move(hosts), std::move(reservations));
  RANKD_TRY(renew(last_id_));
  return last_id_;
}

void Allocations::resize(uint64_t id, Hosts hosts, Reservations reservations) {
  wire::StoredAllocation& stored = allocations_.at(id);
  for (const v1::Allocation::Host& host : stored.allocation().hosts())
    ledger_.unreserve(id, nodes_.at(host.name()));
  for (auto& [name, reservation] : reservations)
    ledger_.reserve(id, nodes_.at(name), std::move(reservation));
  *stored.mutable_allocation()->mutable_hosts() = std::move(hosts);
  actions_.changes.allocations.push_back(stored);
}

Result<int64_t> Allocations::renew(uint64_t id) {
  const uint64_t lease_ms = RANKD_TRY(find(id))->lease_ms();
  if (lease_ms == 0) return 0;
  deadlines_.set({DeadlineId::Kind::kLease, id},
                 now_ns_ + static_cast<int64_t>(lease_ms) * kMillisecond);
  return lease_end_ns(id);
}

void Allocations::renew_all() {
  for (const auto& [id, stored] : allocations_) std::ignore = renew(id);
}

Result<> Allocations::release(uint64_t id) {
  // A retry of a release succeeds.
  if (id > 0 && id <= last_id_ && !allocations_.contains(id)) return {};
  const v1::Allocation* allocation = RANKD_TRY(find(id));
  for (const v1::Allocation::Host& host : allocation->hosts()) {
    ledger_.unreserve(id, nodes_.at(host.name()));
  }
  actions_.changes.allocations.push_back(std::move(allocations_.extract(id).mapped()));
  actions_.changes.allocations.back().set_released(true);
  deadlines_.cancel({DeadlineId::Kind::kLease, id});
  return {};
}

Result<const v1::Allocation*> Allocations::find(uint64_t id) const {
  const auto found = allocations_.find(id);
  if (found == allocations_.end()) {
    return fail_as(ErrorKind::kNotFound, "there is no allocation {}", id);
  }
  return &found->second.allocation();
}

std::optional<uint64_t> Allocations::find_key(const std::string& key) const {
  for (const auto& [id, stored] : allocations_) {
    if (stored.key() == key) return id;
  }
  return std::nullopt;
}

}  // namespace rankd
