#include "lib/model/placement/mapping.h"

#include <algorithm>
#include <map>
#include <optional>

#include "lib/base/core/text.h"
#include "lib/base/sets/size_limits.h"

namespace rankd {
namespace {

using Source = HostSelection::Source;

uint32_t less(uint32_t total, uint32_t used) { return total > used ? total - used : 0; }
uint32_t limit_or_none(uint32_t limit) { return limit == 0 ? kMaxRanks : limit; }

// The position that dealing has reached in the host list. It carries over from one program to the
// next.
struct TurnCursor {
  size_t turn = 0;
  uint32_t dealt_in_turn = 0;
  bool wrapped = false;
};

// The state that carries over from one Stage to the next.
struct JobProgress {
  TurnCursor cursor;
  size_t sequence_position = 0;
};

// Consecutive programs whose ranks are assigned together, under one set of rules.
class Stage {
 public:
  Stage(const v1::JobSpec& spec, Rules rules, Fallback fallback, PlanBuilder& builder,
        JobProgress& progress)
      : spec_(spec),
        rules_(std::move(rules)),
        oversubscribed_(fallback == Fallback::kOversubscribed),
        builder_(builder),
        selection_(builder.selection()),
        progress_(progress),
        hosts_(selection_.hosts.size()) {}

  Result<> deal(size_t app) {
    app_ = app;
    dealt_.emplace_back();
    wanted_ = spec_.apps(static_cast<int>(app)).placement().size();
    // Keep the size that the job has on an idle cluster, so that it does not depend on other jobs.
    // The exception is a job that asks for all that the cluster has.
    if (wanted_ == 0 && builder_.idle_plan() != nullptr && !selection_.is_whole_cluster)
      wanted_ = builder_.idle_plan()->app_size(app);
    if (!selection_.job_sequence.empty() && (!spec_.placement().ranks().empty() || by_sequence())) {
      if (selection_.app_sequences[app].empty())
        return deal_sequence(selection_.job_sequence, progress_.sequence_position);
    }
    if (size_t start = 0; by_sequence()) return deal_sequence(selection_.app_sequences[app], start);
    if (wanted_ == 0) wanted_ = RANKD_TRY(natural_size());
    if (wanted_ > kMaxRanks - builder_.size() - stage_size_)
      return fail("a job may have at most {} ranks", kMaxRanks);
    RANKD_TRY(in_turns() ? deal_turns() : deal_slots());
    if (remaining() != 0 || wanted_ == 0) return shortage();
    return {};
  }

  // `is_last` says that no stage follows.
  Result<> finish(bool is_last) {
    const std::optional<uint32_t> job_size =
        is_last && builder_.size() == 0 ? std::optional(stage_size_) : std::nullopt;
    std::map<std::pair<const NodeMapper*, uint32_t>, Assigned> known;
    std::vector<const Assigned*> assigned(hosts_.size());
    for (const std::vector<HostIndex>& order : dealt_) {
      std::vector<MappedRank> ranks;
      ranks.reserve(order.size());
      for (const HostIndex index : order) {
        HostWork& host = hosts_[index];
        if (assigned[index] == nullptr) {
          const auto [entry, fresh] = known.try_emplace({host.mapper, host.ranks});
          if (fresh) entry->second = RANKD_TRY(within(name_of(index), assign(host, job_size)));
          assigned[index] = &entry->second;
          builder_.set_state(index, entry->second.state);
        }
        MappedRank& rank = ranks.emplace_back(assigned[index]->ranks[host.numbered++]);
        rank.host = index;
      }
      number_ranks(numbering(), ranks);
      builder_.add_app(ranks);
    }
    return {};
  }

 private:
  struct HostWork {
    const NodeState* state = nullptr;
    // Null, once `state` is set, if the host does not suit the rules.
    const NodeMapper* mapper = nullptr;
    uint32_t ranks = 0;
    // `app_ranks` counts for this program only.
    size_t app = 0;
    uint32_t app_ranks = 0;
    uint32_t numbered = 0;
  };

  struct Assigned {
    std::vector<MappedRank> ranks;
    const NodeState* state = nullptr;
  };

  const v1::Mapping& mapping() const { return rules_.mapping(); }
  const std::vector<Turn>& turns() const { return selection_.turns_of(app_); }
  std::string_view name_of(HostIndex host) const { return selection_.hosts[host].name; }
  uint32_t remaining() const { return wanted_ - static_cast<uint32_t>(dealt_.back().size()); }
  bool by_sequence() const { return mapping().order() == v1::Mapping::ORDER_SEQUENCE; }
  bool in_turns() const { return spec_.placement().dialect() != v1::DIALECT_OPENMPI; }
  // Whether a host that cannot satisfy the rules is an error. That holds for hosts that the request
  // names; other hosts, and busy ones, are skipped.
  bool must_suit() const {
    return selection_.source != Source::kCluster && builder_.idle_plan() == nullptr;
  }

  v1::Numbering numbering() const {
    if (rules_.layout->numbering() != v1::NUMBERING_DEFAULT) return rules_.layout->numbering();
    if (mapping().order() == v1::Mapping::ORDER_SPAN) return v1::NUMBERING_SPAN;
    const bool fills = mapping().order() == v1::Mapping::ORDER_SLOT && !in_turns() &&
                       spec_.placement().ranks().empty();
    return fills ? v1::NUMBERING_FILL : v1::NUMBERING_DEFAULT;
  }

  // Makes the host's mapper on first use. Returns whether the host can satisfy the rules.
  Result<bool> open(HostIndex index) {
    HostWork& host = hosts_[index];
    if (host.app != app_) host.app_ranks = 0;
    host.app = app_;
    if (host.state != nullptr) return host.mapper != nullptr;
    const Result<const NodeState*> state = builder_.state_of(index);
    if (!state) return fail("{}: {}", name_of(index), state.error().message);
    host.state = *state;
    auto mapper = mappers_.find(host.state);
    if (mapper == mappers_.end())
      mapper = mappers_.emplace(host.state, NodeMapper::make(rules_, *host.state)).first;
    if (mapper->second) {
      host.mapper = &*mapper->second;
      return true;
    }
    if (unsuited_.empty())
      unsuited_ = fmt::format("{}: {}", name_of(index), mapper->second.error().message);
    if (must_suit()) return fail("{}", unsuited_);
    return false;
  }

  uint32_t job_ranks_on(HostIndex index) const {
    return hosts_[index].state->ranks + hosts_[index].ranks;
  }

  uint32_t slots_of(HostIndex index) const {
    const SelectedHost& host = selection_.hosts[index];
    const uint32_t slots = host.slots != 0 ? host.slots : hosts_[index].mapper->default_slots();
    return std::min({slots, limit_or_none(host.granted_slots), limit_or_none(host.max_slots)});
  }

  uint32_t free_slots(const Turn& turn) const {
    const SelectedHost& host = selection_.hosts[turn.host];
    const uint32_t used = job_ranks_on(turn.host);
    if (selection_.app_turns[app_].empty() || turn.slots == 0)
      return less(slots_of(turn.host), used);
    const uint32_t total =
        host.slots != 0 ? slots_of(turn.host) : limit_or_none(host.granted_slots);
    return std::min(less(total, used), less(turn.slots, hosts_[turn.host].app_ranks));
  }

  // How many more ranks fit on the host, regardless of its slots.
  uint32_t free_room(HostIndex index) const {
    const uint32_t most =
        std::min(limit_or_none(selection_.hosts[index].max_slots), kMaxRanksPerHost);
    return std::min(less(hosts_[index].mapper->room(), hosts_[index].ranks),
                    less(most, job_ranks_on(index)));
  }

  // How many more ranks the host may take beyond its slots or its first turn. It takes no more than
  // on an idle cluster, so a busy host's ranks never oversubscribe it.
  uint32_t free_extra(HostIndex index) const {
    const PlanBuilder* idle = builder_.idle_plan();
    return idle == nullptr ? kMaxRanks : less(idle->ranks_on(index), job_ranks_on(index));
  }

  uint32_t room(const Turn& turn, bool beyond_slots) const {
    const uint32_t slots = free_slots(turn);
    return std::min(free_room(turn.host),
                    beyond_slots ? std::max(slots, free_extra(turn.host)) : slots);
  }

  // The number of ranks that the request fixes for this host, if any.
  std::optional<uint32_t> quota(HostIndex index) const {
    const uint32_t per_node = mapping().ranks_per_node();
    const uint64_t per_objects =
        uint64_t{mapping().ranks_per_object()} * hosts_[index].mapper->object_count();
    if (per_node == 0 && per_objects == 0) return std::nullopt;
    return static_cast<uint32_t>(
        std::min<uint64_t>(limit_or_none(per_node), per_objects == 0 ? kMaxRanks : per_objects));
  }

  // Where slots follow from the cores, a rank with several cores takes as many slots.
  uint32_t natural_share(const Turn& turn) const {
    const HostWork& host = hosts_[turn.host];
    if (const auto fixed = quota(turn.host)) {
      const uint32_t share = in_turns() ? *fixed : less(*fixed, host.ranks);
      return selection_.source == Source::kCluster && share > room(turn, oversubscribed_) ? 0
                                                                                          : share;
    }
    uint32_t share = in_turns() && turn.slots != 0 ? turn.slots : free_slots(turn);
    if (turn.slots == 0 && selection_.hosts[turn.host].slots == 0 && share != 0) {
      share = std::max(share / host.mapper->width(), 1U);
    }
    if (rules_.sized_by_room || builder_.idle_plan() != nullptr)
      share = std::min(share, free_room(turn.host));
    return share;
  }

  Result<uint32_t> natural_size() {
    uint64_t size = 0;
    for (const Turn& turn : turns()) {
      if (RANKD_TRY(open(turn.host))) size += natural_share(turn);
    }
    return static_cast<uint32_t>(std::min<uint64_t>(size, kMaxRanks + 1));
  }

  void give(HostIndex index, uint32_t count) {
    dealt_.back().insert(dealt_.back().end(), count, index);
    hosts_[index].ranks += count;
    hosts_[index].app_ranks += count;
    stage_size_ += count;
  }

  // How many ranks the host takes in each round of dealing. Unset if the host is filled in one go.
  std::optional<uint32_t> block_of(HostIndex index) const {
    if (mapping().order() == v1::Mapping::ORDER_NODE) return std::max(mapping().block(), 1U);
    if (mapping().order() != v1::Mapping::ORDER_SPAN) return std::nullopt;
    return hosts_[index].mapper->object_count() * std::max(mapping().ranks_per_object(), 1U);
  }

  // Open MPI's way: within each host's slots, and evenly beyond them when oversubscribed.
  Result<> deal_slots() {
    const bool has_size = spec_.apps(static_cast<int>(app_)).placement().size() != 0;
    std::vector<const Turn*> open_turns;
    for (const Turn& turn : turns()) {
      if (remaining() == 0) return {};
      if (!RANKD_TRY(open(turn.host))) continue;
      const std::optional<uint32_t> fixed = quota(turn.host);
      const std::optional<uint32_t> block = block_of(turn.host);
      uint32_t count = std::min(remaining(), room(turn, oversubscribed_ && (fixed || block)));
      if (fixed) {
        uint32_t due = std::min(remaining(), less(*fixed, hosts_[turn.host].ranks));
        // If the program has a size, a named host with too few slots takes only as many ranks as it
        // has slots.
        if (has_size && !oversubscribed_ && selection_.source != Source::kCluster)
          due = std::min(due, free_slots(turn));
        if (due > count && must_suit()) return no_room_on(turn, due);
        if (due > count) continue;
        count = due;
      }
      give(turn.host, std::min(count, block.value_or(count)));
      if (block || (oversubscribed_ && !fixed)) open_turns.push_back(&turn);
    }
    while (remaining() != 0 && !open_turns.empty()) {
      std::erase_if(open_turns, [&](const Turn* turn) {
        const uint32_t due = less(quota(turn->host).value_or(kMaxRanks), hosts_[turn->host].ranks);
        const uint32_t count = std::min(
            {remaining(), due, room(*turn, oversubscribed_), block_of(turn->host).value_or(1)});
        give(turn->host, count);
        return count == 0;
      });
    }
    return {};
  }

  uint32_t turn_room(const Turn& turn, bool wrapped) const {
    const SelectedHost& host = selection_.hosts[turn.host];
    uint32_t most = kMaxRanks;
    if (!oversubscribed_) {
      most = selection_.source == Source::kCluster ? slots_of(turn.host)
                                                   : limit_or_none(host.granted_slots);
    }
    const bool is_extra =
        wrapped && !(block_of(turn.host) && job_ranks_on(turn.host) < slots_of(turn.host));
    return std::min({less(most, job_ranks_on(turn.host)), free_room(turn.host),
                     is_extra ? free_extra(turn.host) : kMaxRanks});
  }

  // Hydra's way: each entry of the list takes its turn, and the list wraps round.
  Result<> deal_turns() {
    TurnCursor own_cursor;
    TurnCursor& cursor = selection_.app_turns[app_].empty() ? progress_.cursor : own_cursor;
    for (size_t idle_turns = 0; remaining() != 0 && idle_turns <= turns().size(); ++idle_turns) {
      const Turn& turn = turns()[cursor.turn];
      if (RANKD_TRY(open(turn.host))) {
        const std::optional<uint32_t> fixed = quota(turn.host);
        const uint32_t length = block_of(turn.host).value_or(
            fixed.value_or(turn.slots != 0 ? turn.slots : slots_of(turn.host)));
        const uint32_t due = std::min(remaining(), less(length, cursor.dealt_in_turn));
        uint32_t count = std::min(due, turn_room(turn, cursor.wrapped));
        if (fixed && count < due) {
          if (must_suit() && !cursor.wrapped) return no_room_on(turn, due);
          count = 0;
        }
        give(turn.host, count);
        cursor.dealt_in_turn += count;
        if (count != 0) idle_turns = 0;
        if (remaining() == 0 && cursor.dealt_in_turn < length) break;
      }
      cursor = {(cursor.turn + 1) % turns().size(), 0,
                cursor.wrapped || cursor.turn + 1 == turns().size()};
    }
    return {};
  }

  Result<> deal_sequence(const std::vector<HostIndex>& sequence, size_t& position) {
    const size_t lines = sequence.size() - position;
    if (wanted_ == 0) wanted_ = static_cast<uint32_t>(std::max<size_t>(lines, 1));
    if (wanted_ > lines)
      return fail("the list has hosts for {} ranks, but the job has {}", sequence.size(),
                  position + wanted_);
    while (remaining() != 0) {
      const Turn turn{sequence[position++]};
      if (!RANKD_TRY(open(turn.host))) return shortage();
      if (room(turn, oversubscribed_) == 0) return no_room_on(turn, hosts_[turn.host].ranks + 1);
      give(turn.host, 1);
    }
    return {};
  }

  Result<Assigned> assign(const HostWork& host, std::optional<uint32_t> job_size) {
    const std::vector<Assignment> assignments = host.mapper->assign(host.ranks, job_size);
    Assigned assigned{.state =
                          builder_.state_after(*host.state, assignments, host.mapper->open_cpus())};
    for (const Assignment& assignment : assignments) {
      const uint32_t binding = RANKD_TRY(builder_.add_binding(*host.state, assignment, rules_.bound,
                                                              {rules_.layout->mem_policy()},
                                                              host.mapper->visible_gpus()));
      assigned.ranks.push_back({.object = assignment.object, .binding = binding});
    }
    return assigned;
  }

  // Advice for an error message: what each rank needs, and which option to change.
  std::string binding_advice(HostIndex index) const {
    const v1::Layout& layout = *rules_.layout;
    const HostWork& host = hosts_[index];
    if (const uint32_t each = gpus_of_each_rank(layout); each != 0) {
      const size_t visible =
          units_on(host.mapper->visible_gpus().units(), host.state->granted_gpus).size();
      if (const size_t seats = layout.ranks_per_gpu(); seats != 0) {
        if (visible * seats <= host.mapper->room() + host.state->ranks) {
          return fmt::format("each GPU takes {}, and {} has {} that the job may use",
                             counted(seats, "rank"), name_of(index), counted(visible, "GPU"));
        }
      } else if (visible / each <= host.mapper->room()) {
        return fmt::format(
            "each needs {}, and {} has {} that the job may use{}", counted(each, "GPU"),
            name_of(index), visible,
            each == 1 && visible != 0 ? "; --ranks-per-gpu lets ranks share one" : "");
      }
    }
    if (rules_.scheme == Rules::Scheme::kLists) {
      const CpuSet& cpus = rules_.cpu_lists[host.mapper->room() % rules_.cpu_lists.size()];
      return fmt::format("the next in the list is CPU {}, which the job may not use on {}",
                         cpus.to_string(), name_of(index));
    }
    const std::string inside =
        rules_.map_level == Level::kMachine || rules_.map_level == rules_.unit
            ? ""
            : fmt::format(" in one {}", level_name(rules_.map_level));
    const uint32_t width = host.mapper->width();
    return fmt::format(
        "each needs {} {}{} of its own{}; add hosts, or pass --bind-to {}:overload-allowed", width,
        level_name(rules_.unit), width == 1 ? "" : "s", inside,
        rules_.unit == Level::kCore ? "core" : "hwthread");
  }

  Failure no_room_on(const Turn& turn, uint32_t count) const {
    const HostIndex index = turn.host;
    if (hosts_[index].mapper->room() < count) {
      return fail_as(ErrorKind::kBusy, "{} ranks do not fit on {}, which has room for {}: {}",
                     count, name_of(index), hosts_[index].mapper->room(), binding_advice(index));
    }
    return fail_as(ErrorKind::kBusy, "{} ranks do not fit in the {} slots of {}; {}", count,
                   slots_of(index), name_of(index), slot_advice());
  }

  std::string_view slot_advice() const {
    return oversubscribed_ ? "max_slots, or the limit of 65535 ranks on a host, allows no more"
                           : "add hosts or pass --oversubscribe";
  }

  Failure shortage() const {
    constexpr size_t kHostsShown = 8;
    const uint32_t placed = builder_.size() + stage_size_;
    const uint32_t needed = placed + std::max(remaining(), 1U);
    std::string counts;
    std::vector<bool> seen(hosts_.size());
    std::optional<HostIndex> short_of_room;
    bool has_spare_slots = oversubscribed_;
    size_t host_count = 0;
    for (const Turn& turn : turns()) {
      const HostWork& host = hosts_[turn.host];
      if (host.mapper == nullptr || seen[turn.host]) continue;
      seen[turn.host] = true;
      has_spare_slots = has_spare_slots || free_slots(turn) != 0;
      if (!short_of_room && host.ranks >= host.mapper->room() &&
          (oversubscribed_ || in_turns() || free_slots(turn) != 0))
        short_of_room = turn.host;
      if (++host_count <= kHostsShown)
        counts += fmt::format("{}{}: {}", counts.empty() ? "" : ", ", name_of(turn.host),
                              job_ranks_on(turn.host));
    }
    if (host_count == 0) return fail_as(ErrorKind::kBusy, "no host suits the job; {}", unsuited_);
    if (host_count > kHostsShown)
      counts += fmt::format(" and {} more hosts", host_count - kHostsShown);
    const std::string ranks = needed == 1 ? "1 rank does" : fmt::format("{} ranks do", needed);
    if (short_of_room) {
      return fail_as(ErrorKind::kBusy, "{} not fit, as there is room for {} ({}): {}", ranks,
                     placed, counts, binding_advice(*short_of_room));
    }
    if (has_spare_slots && (mapping().ranks_per_node() != 0 || mapping().ranks_per_object() != 0)) {
      return fail_as(
          ErrorKind::kBusy,
          "{} not fit, as the ranks per {} come to {} ({}); add hosts or change that number", ranks,
          level_name(mapping().ranks_per_node() != 0 ? Level::kMachine : rules_.map_level), placed,
          counts);
    }
    return fail_as(ErrorKind::kBusy, "{} not fit in {} slot{} ({}); {}", ranks, placed,
                   placed == 1 ? "" : "s", counts, slot_advice());
  }

  const v1::JobSpec& spec_;
  const Rules rules_;
  const bool oversubscribed_;
  PlanBuilder& builder_;
  const HostSelection& selection_;
  JobProgress& progress_;

  std::vector<HostWork> hosts_;
  std::map<const NodeState*, Result<NodeMapper>> mappers_;
  std::string unsuited_;
  // For each program, the host of each rank in the order of mapping.
  std::vector<std::vector<HostIndex>> dealt_;
  uint32_t stage_size_ = 0;
  size_t app_ = 0;
  uint32_t wanted_ = 0;
};

// Whether the next program joins the current stage. Open MPI maps each program afresh, but a count
// for each host, or a division of the host into domains, covers all programs.
bool continues(const Rules& stage, const Rules& next) {
  const bool spans_programs =
      stage.scheme != Rules::Scheme::kObjects || stage.mapping().ranks_per_node() != 0 ||
      stage.mapping().ranks_per_object() != 0 || stage.map_level == Level::kMachine;
  return spans_programs && stage.layout == next.layout && stage.width == next.width &&
         (gpus_of_each_rank(*stage.layout) == 0 ||
          stage.environment.entries() == next.environment.entries());
}

}  // namespace

Result<bool> map_job(const v1::JobSpec& spec, Fallback fallback, PlanBuilder& builder) {
  JobProgress progress;
  bool gave_way = false;
  const auto apps = static_cast<size_t>(spec.apps_size());
  for (size_t app = 0; app < apps;) {
    const Rules rules = RANKD_TRY(Rules::make(spec, app, fallback));
    gave_way = gave_way || rules.gave_way;
    Stage stage(spec, rules, fallback, builder, progress);
    do {
      RANKD_TRY(stage.deal(app++));
    } while (app < apps && continues(rules, RANKD_TRY(Rules::make(spec, app, fallback))));
    RANKD_TRY(stage.finish(app == apps));
  }
  return gave_way;
}

}  // namespace rankd
