#include "lib/model/placement/host_selection.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "lib/base/core/text.h"
#include "lib/base/sets/host_list.h"
#include "lib/base/sets/host_name.h"
#include "lib/base/sets/size_limits.h"
#include "lib/model/placement/spares.h"

namespace rankd {
namespace {

using Hosts = google::protobuf::RepeatedPtrField<v1::Host>;
using Source = HostSelection::Source;

// Finds hosts by name in any case, with no DNS: "n1" and "n1.site.org" are one host, while
// "n1.a.org" and "n1.b.org" are two.
class HostNames {
 public:
  void add(std::string_view name, uint32_t index) {
    const std::string full = to_lower(name);
    if (const std::string_view label = first_label(full); label != full) {
      const auto [entry, fresh] = by_label_.try_emplace(std::string(label), index);
      if (!fresh && entry->second != index) entry->second = kAmbiguous;
    }
    by_name_.try_emplace(full, index);
  }

  Result<std::optional<uint32_t>> find(std::string_view name) const {
    const std::string full = to_lower(name);
    if (const auto found = by_name_.find(full); found != by_name_.end()) return found->second;
    const std::string label(first_label(full));
    const auto& others = label == full ? by_label_ : by_name_;
    const auto found = others.find(label);
    if (found == others.end()) return std::nullopt;
    if (found->second == kAmbiguous)
      return fail("several hosts are called {}; give its full name", name);
    return found->second;
  }

 private:
  static constexpr uint32_t kAmbiguous = UINT32_MAX;

  std::unordered_map<std::string, uint32_t> by_name_;
  std::unordered_map<std::string, uint32_t> by_label_;
};

uint32_t add_slots(uint32_t left, uint32_t right) {
  return static_cast<uint32_t>(std::min<uint64_t>(uint64_t{left} + right, kMaxRanks));
}

// Merges the entries of each host into one, in order of first mention.
std::vector<Turn> regroup(const std::vector<Turn>& turns) {
  std::vector<Turn> grouped;
  std::unordered_map<HostIndex, size_t> positions;
  for (const Turn& turn : turns) {
    const auto [position, fresh] = positions.try_emplace(turn.host, grouped.size());
    if (fresh) {
      grouped.push_back(turn);
    } else {
      uint32_t& slots = grouped[position->second].slots;
      slots = add_slots(std::max(slots, 1U), std::max(turn.slots, 1U));
    }
  }
  return grouped;
}

// An outer host list, such as a host file, from which a narrower list must choose its hosts.
struct Enclosing {
  Enclosing() = default;
  Enclosing(std::string_view list_name, const std::vector<Turn>& turns, size_t host_count)
      : name(list_name), has(host_count) {
    for (const Turn& turn : turns) {
      if (!has[turn.host]) order.push_back(turn.host);
      has[turn.host] = true;
    }
  }
  // Whether there is no outer list, so that any node of the cluster may be named.
  bool open() const { return order.empty(); }

  std::string_view name;
  std::vector<HostIndex> order;
  std::vector<bool> has;
};

class HostSelector {
 public:
  HostSelector(const v1::JobSpec& spec, const ClusterOffer* offer)
      : spec_(spec), placement_(spec.placement()), offer_(offer) {}

  Result<HostSelection> select() && {
    RANKD_TRY(read_grant());
    RANKD_TRY(read_job_list());
    RANKD_TRY(read_app_lists());
    RANKD_TRY(read_sequences());
    if (chosen_.job_turns.empty()) select_whole_cluster();
    RANKD_TRY(drop_hosts(excluded_names()));
    if (offer_ != nullptr) {
      RANKD_TRY(use_spares());
      RANKD_TRY(drop_hosts(skipped_names()));
    }
    if (placement_.dialect() == v1::DIALECT_OPENMPI && chosen_.source != Source::kCluster) {
      chosen_.job_turns = regroup(chosen_.job_turns);
      for (std::vector<Turn>& turns : chosen_.app_turns) turns = regroup(turns);
    }
    list_usable();
    if (offer_ != nullptr) RANKD_TRY(find_nodes());
    if (offer_ != nullptr && needs_gpus(spec_)) {
      const auto origin = std::ranges::find(offer_->nodes, offer_->origin, &NodeOffer::name);
      if (origin != offer_->nodes.end() && origin->gpu_variables) {
        chosen_.origin_gpu_variables = *origin->gpu_variables;
      }
    }
    return std::move(chosen_);
  }

 private:
  size_t app_count() const { return static_cast<size_t>(spec_.apps_size()); }

  const HostNames& node_names() {
    if (!node_names_) {
      node_names_.emplace();
      for (uint32_t at = 0; at < offer_->nodes.size(); ++at)
        node_names_->add(offer_->nodes[at].name, at);
    }
    return *node_names_;
  }

  std::string_view without_alias(std::string_view name) {
    if (!is_loopback_name(name) || offer_ == nullptr || offer_->origin.empty()) return name;
    return node_names().find(name).value_or(std::nullopt) ? name : offer_->origin;
  }

  std::string describe(const Enclosing& list) const {
    std::vector<std::string> names;
    names.reserve(list.order.size());
    for (const HostIndex host : list.order) names.emplace_back(chosen_.hosts[host].name);
    return fmt::format("{} ({:.200})", list.name, compress_host_list(names));
  }

  Result<HostIndex> resolve_relative(std::string_view name, const Enclosing& list) {
    const auto position =
        parse_number<uint32_t>(to_lower(name).starts_with("+n") ? name.substr(2) : "");
    if (!position) return fail("\"{:.80}\" is not a relative host such as +n0", name);
    if (!list.open()) {
      if (*position < list.order.size()) return list.order[*position];
      return fail("{} lies past the end of {}, whose first host is +n0", name, describe(list));
    }
    if (offer_ == nullptr) return fail("{} needs a list of hosts", name);
    if (working_nodes_.empty()) {
      for (const NodeOffer& node : offer_->nodes) {
        if (!node.cpus.empty()) working_nodes_.push_back(node.name);
      }
    }
    if (*position < working_nodes_.size()) return resolve(working_nodes_[*position], list);
    return fail("{} lies past the last of {} hosts; the first is +n0", name, working_nodes_.size());
  }

  Result<HostIndex> resolve(std::string_view written, const Enclosing& list) {
    if (written.empty()) return fail("a host name is empty");
    if (written.starts_with('+')) return resolve_relative(written, list);
    const std::string_view name = without_alias(written);
    const std::optional<uint32_t> known = RANKD_TRY(names_.find(name));
    if (!list.open() && !(known && *known < list.has.size() && list.has[*known])) {
      return fail("host {:.255} is not in {}", written, describe(list));
    }
    if (known) return *known;
    if (chosen_.hosts.size() == kMaxHosts)
      return fail("the job names more than {} hosts", kMaxHosts);
    const auto index = static_cast<HostIndex>(chosen_.hosts.size());
    chosen_.hosts.push_back({name});
    names_.add(name, index);
    return index;
  }

  Result<std::vector<Turn>> read_list(const Hosts& entries, const Enclosing& list) {
    std::vector<Turn> turns;
    for (const v1::Host& entry : entries) {
      const HostIndex host = RANKD_TRY(resolve(entry.name(), list));
      if (entry.max_slots() != 0 && entry.max_slots() < entry.slots()) {
        return fail("host {} has {} slots, above its max_slots of {}", entry.name(), entry.slots(),
                    entry.max_slots());
      }
      chosen_.hosts[host].max_slots = add_slots(chosen_.hosts[host].max_slots, entry.max_slots());
      turns.push_back({host, std::min(entry.slots(), kMaxRanks)});
    }
    return turns;
  }

  void adopt(std::vector<Turn> turns, Source source) {
    for (const Turn& turn : regroup(turns)) {
      if (turn.slots != 0) chosen_.hosts[turn.host].slots = turn.slots;
    }
    const std::string_view grant = placement_.within_parent()
                                       ? "the allocation of the rank that this runs inside"
                                       : "the scheduler's allocation";
    enclosing_ = Enclosing(source == Source::kGrant ? grant : "the job's host list", turns,
                           chosen_.hosts.size());
    chosen_.job_turns = std::move(turns);
    chosen_.source = source;
  }

  Result<> read_grant() {
    if (placement_.grant().empty()) return {};
    std::vector<Turn> turns;
    for (const v1::HostGrant& grant : placement_.grant()) {
      const HostIndex index = RANKD_TRY(resolve(grant.name(), {}));
      SelectedHost& host = chosen_.hosts[index];
      host.grants.push_back(&grant);
      host.granted_slots = add_slots(host.granted_slots, grant.slots());
      turns.push_back({index, std::min(grant.slots(), kMaxRanks)});
    }
    adopt(std::move(turns), Source::kGrant);
    for (SelectedHost& host : chosen_.hosts) host.slots = host.granted_slots;
    return {};
  }

  Result<> read_job_list() {
    if (!placement_.hosts().empty())
      adopt(RANKD_TRY(read_list(placement_.hosts(), enclosing_)), Source::kList);
    return {};
  }

  Result<> read_app_lists() {
    std::vector<Turn> all;
    for (const v1::App& app : spec_.apps()) {
      const auto& turns =
          chosen_.app_turns.emplace_back(RANKD_TRY(read_list(app.placement().hosts(), enclosing_)));
      all.insert(all.end(), turns.begin(), turns.end());
    }
    if (all.empty()) return {};
    if (enclosing_.open()) {
      adopt(std::move(all), Source::kList);
      return {};
    }
    // A count on the command line beats one in a file.
    for (const Turn& turn : regroup(all)) {
      uint32_t& slots = chosen_.hosts[turn.host].slots;
      if (slots != 0) slots = std::max(slots, turn.slots);
    }
    chosen_.source = Source::kList;
    return {};
  }

  Result<> read_sequences() {
    std::string_view previous;
    for (const v1::RankPlace& place : placement_.ranks()) {
      std::vector<HostIndex>& sequence = chosen_.job_sequence;
      const bool same = !sequence.empty() && place.host() == previous;
      Result<HostIndex> host = same ? sequence.back() : resolve(place.host(), enclosing_);
      if (!host) return fail("rank {}: {}", sequence.size(), host.error().message);
      sequence.push_back(*host);
      previous = place.host();
    }
    chosen_.app_sequences.resize(app_count());
    for (size_t app = 0; app < app_count() && placement_.ranks().empty(); ++app) {
      const v1::Mapping& mapping = layout_of(spec_, app).mapping();
      if (mapping.order() != v1::Mapping::ORDER_SEQUENCE) continue;
      const v1::AppPlacement& own = spec_.apps(static_cast<int>(app)).placement();
      const bool is_own = mapping.sequence().empty() ? !own.hosts().empty() : own.has_layout();
      std::vector<HostIndex>& sequence = is_own ? chosen_.app_sequences[app] : chosen_.job_sequence;
      if (!sequence.empty()) continue;
      for (const std::string& name : mapping.sequence())
        sequence.push_back(RANKD_TRY(resolve(name, enclosing_)));
      if (!sequence.empty()) continue;
      for (const Turn& turn : chosen_.turns_of(app)) sequence.push_back(turn.host);
      if (sequence.empty())
        return fail("sequential mapping needs a host file with a line for each rank");
      // The lines are ranks here, so they do not count as slots.
      for (const HostIndex host : sequence)
        chosen_.hosts[host].slots = chosen_.hosts[host].granted_slots;
    }
    if (!enclosing_.open() || chosen_.hosts.empty()) return {};
    for (HostIndex host = 0; host < chosen_.hosts.size(); ++host)
      chosen_.job_turns.push_back({host});
    chosen_.source = Source::kList;
    return {};
  }

  void select_whole_cluster() {
    if (offer_ == nullptr) return;
    chosen_.is_whole_cluster = !offer_->standalone;
    chosen_.hosts.reserve(offer_->nodes.size());
    const auto add = [&](const NodeOffer& node) {
      if (node.cpus.empty() || !node.topology) return;
      chosen_.job_turns.push_back({static_cast<HostIndex>(chosen_.hosts.size())});
      chosen_.hosts.push_back({node.name, &node});
    };
    // A retry's former hosts come first. One that is unavailable keeps a place for its spare.
    std::vector<bool> is_former(offer_->nodes.size());
    for (const std::string& name : placement_.former_hosts()) {
      const std::optional<uint32_t> position = node_names().find(name).value_or(std::nullopt);
      if (!position || is_former[*position]) continue;
      is_former[*position] = true;
      add(offer_->nodes[*position]);
    }
    for (size_t at = 0; at < offer_->nodes.size(); ++at) {
      if (!is_former[at] && offer_->nodes[at].unavailable.empty()) add(offer_->nodes[at]);
    }
  }

  Result<> use_spares() {
    if (placement_.spares() == 0 && placement_.former_hosts().empty()) return {};
    std::vector<const NodeOffer*> nodes;
    for (const SelectedHost& host : chosen_.hosts) {
      const std::optional<uint32_t> position = RANKD_TRY(node_names().find(host.name));
      nodes.push_back(position ? &offer_->nodes[*position] : nullptr);
    }
    RANKD_TRY(place_spares(placement_, nodes, chosen_));
    if (chosen_.source != Source::kCluster) return {};
    std::erase_if(chosen_.job_turns, [&](const Turn& turn) {
      return !chosen_.hosts[turn.host].node->unavailable.empty();
    });
    return {};
  }

  std::vector<std::string_view> excluded_names() const {
    std::vector<std::string_view> names(placement_.excluded_hosts().begin(),
                                        placement_.excluded_hosts().end());
    for (size_t app = 0; app < app_count() && offer_ != nullptr; ++app) {
      if (layout_of(spec_, app).mapping().skip_origin()) names.emplace_back(offer_->origin);
    }
    return names;
  }

  std::vector<std::string_view> skipped_names() const {
    std::vector<std::string_view> names;
    if (!placement_.skip_unavailable_hosts() || chosen_.source == Source::kCluster) return names;
    for (const NodeOffer& node : offer_->nodes) {
      if (!node.unavailable.empty()) names.emplace_back(node.name);
    }
    return names;
  }

  Result<> drop_hosts(const std::vector<std::string_view>& names) {
    if (names.empty()) return {};
    for (HostIndex host = 0; host < chosen_.hosts.size(); ++host)
      names_.add(chosen_.hosts[host].name, host);
    std::vector<bool> excluded(chosen_.hosts.size());
    for (const std::string_view name : names) {
      if (const auto host = RANKD_TRY(names_.find(without_alias(name)))) excluded[*host] = true;
    }
    const auto drop = [&](std::vector<Turn>& turns) -> Result<> {
      const size_t dropped =
          std::erase_if(turns, [&](const Turn& turn) { return excluded[turn.host]; });
      if (dropped != 0 && turns.empty())
        return fail("every host of the list is excluded{}",
                    placement_.skip_unavailable_hosts() ? " or out of service" : "");
      return {};
    };
    const auto check = [&](const std::vector<HostIndex>& sequence) -> Result<> {
      const auto found =
          std::ranges::find_if(sequence, [&](HostIndex host) { return excluded[host]; });
      if (found == sequence.end()) return {};
      return fail("a rank is placed on {}, which is excluded", chosen_.hosts[*found].name);
    };
    RANKD_TRY(drop(chosen_.job_turns));
    RANKD_TRY(check(chosen_.job_sequence));
    for (size_t app = 0; app < app_count(); ++app) {
      RANKD_TRY(drop(chosen_.app_turns[app]));
      RANKD_TRY(check(chosen_.app_sequences[app]));
    }
    return {};
  }

  void list_usable() {
    std::vector<bool> listed(chosen_.hosts.size());
    const auto list = [&](HostIndex host) {
      if (!listed[host]) chosen_.usable.push_back(host);
      listed[host] = true;
    };
    if (std::ranges::any_of(chosen_.app_turns, [](const auto& turns) { return turns.empty(); })) {
      for (const Turn& turn : chosen_.job_turns) list(turn.host);
    }
    for (size_t app = 0; app < app_count(); ++app) {
      for (const Turn& turn : chosen_.app_turns[app]) list(turn.host);
      std::ranges::for_each(chosen_.app_sequences[app], list);
    }
    std::ranges::for_each(chosen_.job_sequence, list);
  }

  Result<> find_nodes() {
    if (chosen_.usable.empty())
      return fail_as(ErrorKind::kUnavailable, "no node of the cluster can take a job now");
    if (chosen_.source == Source::kCluster) return {};
    std::vector<std::string> unknown;
    std::vector<std::string_view> claimed_by(offer_->nodes.size());
    for (const HostIndex index : chosen_.usable) {
      SelectedHost& host = chosen_.hosts[index];
      const std::optional<uint32_t> position = RANKD_TRY(node_names().find(host.name));
      if (!position) {
        unknown.emplace_back(host.name);
        continue;
      }
      const NodeOffer& node = offer_->nodes[*position];
      if (!node.unavailable.empty())
        return fail_as(ErrorKind::kConflict, "host {} is {}", node.name, node.unavailable);
      if (node.cpus.empty() || !node.topology)
        return fail("host {} offers no CPUs to jobs", node.name);
      if (const auto other = std::exchange(claimed_by[*position], host.name); !other.empty()) {
        return fail("{} and {} both mean the node {}; use one name", other, host.name, node.name);
      }
      host.node = &node;
    }
    if (unknown.empty()) return {};
    std::vector<std::string> known;
    known.reserve(offer_->nodes.size());
    for (const NodeOffer& node : offer_->nodes) known.push_back(node.name);
    return fail("unknown host {:.200}; the nodes are {:.200}", compress_host_list(unknown),
                compress_host_list(known));
  }

  const v1::JobSpec& spec_;
  const v1::Placement& placement_;
  const ClusterOffer* offer_;
  HostSelection chosen_;
  HostNames names_;
  Enclosing enclosing_;
  // Made on first use: a request that names no host must not pay for the cluster's size.
  std::optional<HostNames> node_names_;
  std::vector<std::string_view> working_nodes_;
};

}  // namespace

Result<HostSelection> select_hosts(const v1::JobSpec& spec, const ClusterOffer* offer) {
  return HostSelector(spec, offer).select();
}

const v1::Layout& layout_of(const v1::JobSpec& spec, size_t app) {
  const v1::AppPlacement& own = spec.apps(static_cast<int>(app)).placement();
  return own.has_layout() ? own.layout() : spec.placement().layout();
}

}  // namespace rankd
