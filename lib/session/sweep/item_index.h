#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/session/sweep/items.h"
#include "lib/session/sweep/journal_lines.h"

namespace rankd {

// Maps a journal's name for a task to the task's number. A journal names a task by its item,
// encoded with as_field(), and by which copy of that item it is, counted from 0. The items must
// outlive the index.
class ItemIndex {
 public:
  explicit ItemIndex(const Items& items) : items_(items) {
    entries_.reserve(items.size());
    for (uint32_t task = 0; task < items.size(); ++task) entries_.push_back(entry_of(task));
    std::ranges::sort(entries_);
  }

  size_t copy_of(uint32_t task) const {
    const Entry entry = entry_of(task);
    return position_of(entry) - position_of({entry.first, 0});
  }

  std::optional<uint32_t> find(std::string_view field, uint32_t copy) const {
    const size_t position = position_of({hash_of(field), 0}) + copy;
    if (position >= entries_.size()) return std::nullopt;
    const uint32_t task = entries_[position].second;
    return as_field(items_[task]) == field ? std::optional(task) : std::nullopt;
  }

 private:
  // An item's hash, and its task.
  using Entry = std::pair<size_t, uint32_t>;

  static size_t hash_of(std::string_view field) { return std::hash<std::string_view>()(field); }
  Entry entry_of(uint32_t task) const { return {hash_of(as_field(items_[task])), task}; }
  size_t position_of(const Entry& entry) const {
    return std::ranges::lower_bound(entries_, entry) - entries_.begin();
  }

  const Items& items_;
  std::vector<Entry> entries_;
};

}  // namespace rankd
