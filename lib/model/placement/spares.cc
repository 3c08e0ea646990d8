#include "lib/model/placement/spares.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <set>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

using NameSet = std::set<std::string_view>;

NameSet to_name_set(const google::protobuf::RepeatedPtrField<std::string>& names) {
  return {names.begin(), names.end()};
}

class SparePlacer {
 public:
  SparePlacer(const v1::Placement& placement, std::span<const NodeOffer* const> nodes,
              HostSelection& selection)
      : placement_(placement),
        nodes_(nodes),
        selection_(selection),
        former_(to_name_set(placement.former_hosts())),
        avoided_(to_name_set(placement.avoided_hosts())) {
    std::vector<bool> is_listed(nodes.size());
    for (const Turn& turn : selection.job_turns) {
      if (is_listed[turn.host]) continue;
      is_listed[turn.host] = true;
      working_.push_back(turn.host);
    }
  }

  Result<> place() && {
    RANKD_TRY(set_reserve_aside());
    for (const v1::Replacement& earlier : placement_.replacements()) repeat(earlier);
    std::erase_if(reserve_, [&](HostIndex host) { return !is_sound(host); });
    replace_each([&](HostIndex host) { return is_unavailable(host); });
    replace_each([&](HostIndex host) { return !is_sound(host); });
    for (const HostIndex host : reserve_) selection_.spares.push_back(name_of(host));
    return {};
  }

 private:
  std::string_view name_of(HostIndex host) const {
    return nodes_[host] != nullptr ? nodes_[host]->name : selection_.hosts[host].name;
  }
  bool is_unavailable(HostIndex host) const {
    return nodes_[host] != nullptr && !nodes_[host]->unavailable.empty();
  }
  bool is_sound(HostIndex host) const {
    return !is_unavailable(host) && !avoided_.contains(name_of(host));
  }
  bool was_unused(HostIndex host) const {
    return !former_.empty() && !former_.contains(name_of(host));
  }

  void for_each_list(const auto& on_turns, const auto& on_sequence) {
    on_turns(selection_.job_turns);
    std::ranges::for_each(selection_.app_turns, on_turns);
    on_sequence(selection_.job_sequence);
    std::ranges::for_each(selection_.app_sequences, on_sequence);
  }

  void take_off_lists(HostIndex host) {
    std::erase(working_, host);
    for_each_list(
        [&](std::vector<Turn>& turns) {
          std::erase_if(turns, [&](const Turn& turn) { return turn.host == host; });
        },
        [&](std::vector<HostIndex>& sequence) { std::erase(sequence, host); });
  }

  // Whether the request cannot do without the host.
  bool is_required(HostIndex host) const {
    const auto has_only_it = [&](const std::vector<Turn>& turns) {
      return !turns.empty() &&
             std::ranges::all_of(turns, [&](const Turn& turn) { return turn.host == host; });
    };
    return std::ranges::any_of(selection_.app_turns, has_only_it) ||
           (!placement_.ranks().empty() && std::ranges::count(selection_.job_sequence, host) > 0);
  }

  // A host list is the same for every attempt. The list of a whole cluster is not: it begins with
  // the former hosts, among which are the spares that have been used.
  Result<> set_reserve_aside() {
    size_t count = placement_.spares();
    if (selection_.source == HostSelection::Source::kCluster && !former_.empty()) {
      count -= std::min<size_t>(count, placement_.replacements_size());
      count = std::min<size_t>(
          count, std::ranges::count_if(working_, [&](HostIndex host) { return was_unused(host); }));
    }
    if (count > 0 && count >= working_.size()) {
      return fail("with {} there is no host left for the ranks: the job has {}",
                  counted(count, "spare"), counted(working_.size(), "host"));
    }
    while (reserve_.size() < count) {
      const HostIndex host = working_.back();
      if (nodes_[host] == nullptr) return fail("unknown spare host {:.255}", name_of(host));
      if (is_required(host))
        return fail("{} cannot be a spare, because ranks are placed on it by name", name_of(host));
      reserve_.push_front(host);
      take_off_lists(host);
    }
    return {};
  }

  void repeat(const v1::Replacement& earlier) {
    const auto find = [&](const auto& hosts, std::string_view name) -> std::optional<HostIndex> {
      const auto found =
          std::ranges::find_if(hosts, [&](HostIndex host) { return name_of(host) == name; });
      return found == hosts.end() ? std::nullopt : std::optional(*found);
    };
    selection_.replacements.push_back(earlier);
    if (selection_.source == HostSelection::Source::kCluster) return;
    const std::optional<HostIndex> host = find(working_, earlier.host());
    std::optional<HostIndex> spare = find(reserve_, earlier.spare());
    if (!spare) spare = find(working_, earlier.spare());
    if (host && spare && host != spare) replace(*host, *spare);
  }

  void replace(HostIndex host, HostIndex spare) {
    std::erase(reserve_, spare);
    take_off_lists(spare);
    std::ranges::replace(working_, host, spare);
    selection_.hosts[spare].slots = selection_.hosts[host].slots;
    for_each_list(
        [&](std::vector<Turn>& turns) {
          for (Turn& turn : turns) {
            if (turn.host == host) turn.host = spare;
          }
        },
        [&](std::vector<HostIndex>& sequence) { std::ranges::replace(sequence, host, spare); });
  }

  // Of the unused hosts, one that no other job runs on is best.
  std::optional<HostIndex> find_stand_in() const {
    if (!reserve_.empty()) return reserve_.front();
    std::optional<HostIndex> busy;
    for (const HostIndex host : working_) {
      if (nodes_[host] == nullptr || !was_unused(host) || !is_sound(host) || is_required(host) ||
          stand_ins_.contains(host))
        continue;
      if (nodes_[host]->holdings.empty()) return host;
      if (!busy) busy = host;
    }
    return busy;
  }

  void replace_each(const auto& is_bad) {
    for (const HostIndex host : std::vector(working_)) {
      if (was_unused(host) || !is_bad(host)) continue;
      const std::optional<HostIndex> spare = find_stand_in();
      if (!spare) return;
      replace(host, *spare);
      stand_ins_.insert(*spare);
      v1::Replacement& made = selection_.replacements.emplace_back();
      made.set_host(std::string(name_of(host)));
      made.set_spare(std::string(name_of(*spare)));
    }
  }

  const v1::Placement& placement_;
  std::span<const NodeOffer* const> nodes_;
  HostSelection& selection_;
  const NameSet former_;
  const NameSet avoided_;
  // The hosts that are in the lists, each once, and those that are in reserve.
  std::vector<HostIndex> working_;
  std::deque<HostIndex> reserve_;
  // The hosts that have been given a place for this attempt.
  std::set<HostIndex> stand_ins_;
};

}  // namespace

Result<> place_spares(const v1::Placement& placement, std::span<const NodeOffer* const> nodes,
                      HostSelection& selection) {
  return SparePlacer(placement, nodes, selection).place();
}

void describe_spares(const v1::JobSpec& spec, const HostSelection& selection, v1::Plan& plan) {
  plan.clear_spares();
  plan.clear_replacements();
  for (const std::string_view spare : selection.spares) plan.add_spares(std::string(spare));
  for (const v1::Replacement& made : selection.replacements) {
    if (plan.replacements_size() >= spec.placement().replacements_size())
      plan.add_notices(fmt::format("{} takes the place of {}", made.spare(), made.host()));
    *plan.add_replacements() = made;
  }
  if (!spec.has_restarts() || spec.has_task()) return;
  NameSet taken = to_name_set(spec.placement().avoided_hosts());
  for (const v1::NodePlan& node : plan.nodes()) taken.insert(node.host());
  const auto unused = std::ranges::count_if(selection.usable, [&](HostIndex host) {
    return !taken.contains(selection.hosts[host].node->name);
  });
  plan.set_unused_hosts(static_cast<uint32_t>(unused + plan.spares_size()));
}

}  // namespace rankd
