#include "lib/session/sweep/sweep_timeline.h"

#include <algorithm>
#include <array>
#include <map>
#include <queue>
#include <set>
#include <tuple>
#include <vector>

#include "lib/base/sets/host_list.h"
#include "lib/model/topology/topology.h"
#include "lib/report/html_parts.h"
#include "lib/report/lane_chart.h"
#include "lib/report/last_words.h"
#include "lib/report/usage_text.h"

namespace rankd {
namespace {

using Style = LaneChart::Style;

constexpr size_t kLongestItemOnBar = 60;

// One attempt, with its times on the chart's axis.
struct Stint {
  AttemptLog::Attempt attempt;
  Style style;
};

// Puts n2 before n10.
struct HostOrder {
  static auto key(std::string_view name) {
    return std::tuple(name.substr(0, name.find_last_not_of("0123456789") + 1), name.size(), name);
  }
  bool operator()(std::string_view left, std::string_view right) const {
    return key(left) < key(right);
  }
};

// Gives each host a lane for each core that an attempt has held. Attempts that hold no cores get
// further lanes, the host's "slots", as many as have run there at once.
class LaneLayout {
 public:
  // The stints must be in order of their starts.
  LaneLayout(std::span<const Stint> stints, const TopologyLookup& topology_of) : stints_(stints) {
    for (const Stint& stint : stints) {
      const auto [known, is_new] = places_.try_emplace(stint.attempt.place);
      for (size_t at = 0; const auto& [name, cpus] : *stint.attempt.place) {
        if (is_new) {
          known->second.hosts.push_back(&hosts_[name]);
          known->second.hosts.back()->cpus |= cpus;
        }
        HostLanes& host = *known->second.hosts[at++];
        if (cpus.empty()) slots_.push_back(host.take_slot(stint.attempt));
      }
    }
    number_lanes(topology_of);
    for (auto& [place, lanes] : places_) {
      for (size_t at = 0; at < place->size(); ++at) {
        for (const OsCpu cpu : (*place)[at].second)
          lanes.held.insert(lanes.hosts[at]->lanes.at(cpu));
      }
    }
  }

  bool has_cores() const { return has_cores_; }
  bool has_slots() const { return !slots_.empty(); }

  LaneChart draw(int64_t length_ns) const {
    LaneChart chart(labels_, length_ns);
    auto slot = slots_.begin();
    for (size_t subject = 0; subject < stints_.size(); ++subject) {
      const auto& [attempt, style] = stints_[subject];
      const auto add = [&](IdRange lanes) {
        chart.add({lanes, attempt.start_ns, attempt.end_ns, style, subject});
      };
      const PlaceLanes& place = places_.at(attempt.place);
      std::ranges::for_each(place.held.ranges(), add);
      for (size_t at = 0; at < place.hosts.size(); ++at) {
        if (!(*attempt.place)[at].second.empty()) continue;
        const uint32_t lane = place.hosts[at]->first_slot + *slot++;
        add({lane, lane});
      }
    }
    return chart;
  }

 private:
  using Lane = Id<struct LaneTag>;

  struct HostLanes {
    uint32_t take_slot(const AttemptLog::Attempt& attempt) {
      for (; !busy.empty() && busy.top().first <= attempt.start_ns; busy.pop())
        free.insert(busy.top().second);
      const uint32_t slot = free.empty() ? slot_count++ : free.extract(free.begin()).value();
      busy.emplace(attempt.end_ns, slot);
      return slot;
    }

    CpuSet cpus;
    std::map<OsCpu, Lane> lanes;
    uint32_t first_slot = 0;
    uint32_t slot_count = 0;
    // The slots in use, by the time at which they come free.
    using Busy = std::pair<int64_t, uint32_t>;
    std::priority_queue<Busy, std::vector<Busy>, std::greater<>> busy;
    std::set<uint32_t> free;
  };

  struct PlaceLanes {
    // In the order of the place.
    std::vector<HostLanes*> hosts;
    IdSet<Lane> held;
  };

  // A core is named by its first CPU. Without a topology, each CPU counts as a core.
  void number_lanes(const TopologyLookup& topology_of) {
    uint32_t next = 0;
    for (auto& [name, host] : hosts_) {
      LaneChart::Host& labels = labels_.emplace_back(std::string(name));
      const auto add_core = [&](const CpuSet& core) {
        for (const OsCpu cpu : core) host.lanes[cpu] = Lane(next);
        labels.lanes.push_back(std::to_string(core.front().value));
        has_cores_ = true;
        ++next;
      };
      if (const Topology* topology = topology_of(labels.name)) {
        for (const CpuSet& core : topology->objects(Topology::Level::kCore)) {
          if (core.intersects(host.cpus)) add_core(core);
        }
      }
      for (const OsCpu cpu : host.cpus) {
        CpuSet alone;
        alone.insert(cpu);
        if (!host.lanes.contains(cpu)) add_core(alone);
      }
      host.first_slot = std::exchange(next, next + host.slot_count);
      for (uint32_t slot = 1; slot <= host.slot_count; ++slot)
        labels.lanes.push_back(fmt::format("#{}", slot));
    }
  }

  std::span<const Stint> stints_;
  std::map<std::string_view, HostLanes, HostOrder> hosts_;
  std::map<const AttemptLog::Place*, PlaceLanes> places_;
  // The slot of each stint on each host where it holds no cores, in order.
  std::vector<uint32_t> slots_;
  std::vector<LaneChart::Host> labels_;
  bool has_cores_ = false;
};

const char* name_style(Style style) {
  constexpr auto kNames = std::to_array(
      {"succeeded", "succeeded in an earlier run", "stopped", "failed and ran again", "failed"});
  return kNames[static_cast<size_t>(style)];
}

Style style_of(AttemptLog::End end) {
  constexpr std::array kStyles{Style::kFine, Style::kStopped, Style::kRetried, Style::kFailed};
  return kStyles[static_cast<size_t>(end)];
}

std::string draw_legend(std::span<const Stint> stints) {
  std::map<Style, size_t> counts;
  for (const Stint& stint : stints) ++counts[stint.style];
  std::string text = "<p>";
  for (const auto& [style, count] : counts) {
    text += fmt::format(
        R"(<svg class="key" viewBox="0 0 1 1"><rect class="{}" width="1" height="1"/></svg>{} {} )",
        LaneChart::class_of(style), count, name_style(style));
  }
  return text + "</p>\n";
}

// Sorts the stints, and moves them to an axis that starts with the first. Returns its length.
int64_t move_to_axis(std::vector<Stint>& stints, bool closes_gaps) {
  std::ranges::stable_sort(stints, {}, [](const Stint& stint) { return stint.attempt.start_ns; });
  int64_t origin_ns = stints.front().attempt.start_ns;
  int64_t length_ns = 0;
  for (auto& [attempt, style] : stints) {
    if (closes_gaps) origin_ns = std::max(origin_ns, attempt.start_ns - length_ns);
    attempt.start_ns -= origin_ns;
    attempt.end_ns -= origin_ns;
    length_ns = std::max(length_ns, attempt.end_ns);
  }
  return length_ns;
}

LaneChart::Caption caption_of(const Stint& stint, const Items& items) {
  const AttemptLog::Attempt& attempt = stint.attempt;
  std::string item = shortened(items[attempt.task], kLongestItemOnBar);
  std::string title =
      fmt::format("task {} ({}){}: {}{}, {}", attempt.task, printable(item),
                  attempt.number > 0 ? fmt::format(", attempt {}", attempt.number + 1) : "",
                  name_style(stint.style),
                  attempt.exit_code != 0 ? fmt::format(", exit code {}", attempt.exit_code) : "",
                  name_duration(attempt.end_ns - attempt.start_ns));
  return {std::move(item), std::move(title)};
}

std::string draw_stints(std::vector<Stint> stints, const Items& items,
                        const TopologyLookup& topology_of, bool closes_gaps) {
  if (stints.empty()) return {};
  const int64_t length_ns = move_to_axis(stints, closes_gaps);
  const LaneLayout layout(stints, topology_of);
  const LaneChart chart = layout.draw(length_ns);
  std::string note;
  if (layout.has_cores()) note += "A lane is a core that tasks have held, named by its first CPU. ";
  if (layout.has_slots()) note += "Lanes with # hold the tasks that ran on a host at once. ";
  if (closes_gaps) note += "Time in which none of these tasks ran is left out. ";
  note += chart.draws_each_bar()
              ? "Point at a bar for its task."
              : "The tasks are too many to draw one by one, so each row shows the share of its "
                "lanes that was busy. A failure is visible however short it was.";
  return draw_legend(stints) + chart.svg([&](size_t subject) {
    return caption_of(stints[subject], items);
  }) + html_note(note);
}

}  // namespace

std::string draw_attempts(const SweepOutcome& sweep, const AttemptLog& log,
                          const TopologyLookup& topology_of) {
  std::vector<Stint> stints;
  for (const AttemptLog::Attempt& attempt : log.attempts()) {
    if (!attempt.place->empty()) stints.push_back({attempt, style_of(attempt.end)});
  }
  return draw_stints(std::move(stints), sweep.items, topology_of, false);
}

std::string draw_earlier_tasks(const SweepOutcome& sweep, std::span<const uint32_t> tasks) {
  std::map<const std::string*, AttemptLog::Place> places;
  std::vector<Stint> stints;
  for (const uint32_t task : tasks) {
    const TaskRecord record = sweep.tasks[task];
    const auto [place, is_new] = places.try_emplace(record.hosts);
    if (is_new) {
      for (std::string& host : expand_host_list(*record.hosts).value_or(std::vector<std::string>()))
        place->second.emplace_back(std::move(host), CpuSet());
    }
    if (place->second.empty()) continue;
    stints.push_back({{.start_ns = record.start_ns,
                       .end_ns = std::max(record.start_ns, record.end_ns),
                       .place = &place->second,
                       .task = task,
                       .number = static_cast<uint16_t>(record.attempts - 1)},
                      Style::kEarlier});
  }
  return draw_stints(std::move(stints), sweep.items, no_topology, true);
}

}  // namespace rankd
