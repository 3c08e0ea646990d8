// Merges the equal entries of the tasks' samples. An entry is a v1::Stack or a v1::Unsampled, and
// `entries_of` gives the list of them in one task's reply.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <type_traits>
#include <vector>

#include "client/rankctl/sweep_ranks.h"
#include "lib/base/sets/host_list.h"

namespace rankd {

template <typename EntriesOf>
using EntryList = std::remove_cvref_t<std::invoke_result_t<EntriesOf, const wire::Reply&>>;

template <typename Entry>
struct MergedEntry {
  // The entry's `hosts` covers every rank or task in `numbers`.
  Entry entry;
  RankSet numbers;
};

// With `same_ranks`, tasks share an entry only if it is about the same ranks in each, and the entry
// keeps its `ranks`. The result is in order of the lowest numbers.
template <typename EntriesOf>
auto group_entries(const SweepRanks& ranks, EntriesOf entries_of, bool same_ranks) {
  using Entry = typename EntryList<EntriesOf>::value_type;
  struct Group {
    MergedEntry<Entry> merged;
    std::set<std::string> hosts;
  };
  // By the serialized entry, and the number of an inner job.
  std::map<std::pair<std::string, uint64_t>, Group> groups;
  for (const TaskSample& sample : ranks.samples()) {
    for (const Entry& entry : entries_of(sample.reply)) {
      const RankSet numbers = ranks.numbers(sample, entry.ranks());
      if (numbers.empty()) continue;
      Entry common = entry;
      common.clear_hosts();
      if (!same_ranks) common.clear_ranks();
      Group& group = groups[{common.SerializeAsString(),
                             same_ranks && sample.is_inner ? sample.job.job() : 0}];
      group.merged.entry = std::move(common);
      group.merged.numbers |= numbers;
      if (const auto hosts = expand_host_list(entry.hosts()))
        group.hosts.insert(hosts->begin(), hosts->end());
    }
  }
  std::vector<MergedEntry<Entry>> all;
  for (auto& [key, group] : groups) {
    // This puts n2 before n10.
    std::vector<std::string> hosts(group.hosts.begin(), group.hosts.end());
    std::ranges::stable_sort(hosts, {}, &std::string::size);
    group.merged.entry.set_hosts(compress_host_list(hosts));
    all.push_back(std::move(group.merged));
  }
  std::ranges::stable_sort(all, {}, [](const auto& one) { return one.numbers.front(); });
  return all;
}

// The entries as if the sweep were one job: their `ranks` are the numbers of `ranks`.
template <typename EntriesOf>
EntryList<EntriesOf> merge_entries(const SweepRanks& ranks, EntriesOf entries_of) {
  EntryList<EntriesOf> list;
  for (auto& [entry, numbers] : group_entries(ranks, entries_of, false)) {
    entry.set_ranks(numbers.to_string());
    *list.Add() = std::move(entry);
  }
  return list;
}

// Writes a list whose objects have `tasks`, and the fields that `add_fields` writes for one job.
void add_merged_entries(Markup& json, std::string_view name, const SweepRanks& ranks,
                        auto entries_of, auto add_fields) {
  json.begin_list(name);
  for (const auto& [entry, numbers] : group_entries(ranks, entries_of, true)) {
    json.begin_object("");
    json.text("tasks", ranks.tasks_of(numbers).to_string());
    if (const TaskSample& first = ranks.member(numbers.front()).sample; first.is_inner)
      json.text("inner_job", std::to_string(first.job.job()));
    add_fields(json, entry);
    json.end();
  }
  json.end();
}

}  // namespace rankd
