// The keys by which a journal or a task's folder remembers a task from one run to the next.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/session/sweep/items.h"

namespace rankd {

// Maps a key to the task's number. A key is an item, encoded with as_field(), or a row written as
// NAME=VALUE,... Tasks with equal keys are told apart by which copy they are, counted from 0. Rows
// are compared only in the columns that both have and that can reach the task, so other columns may
// be added, removed and changed.
//
// The items must outlive the index. Only key_of() and has_key() may be called from several threads.
class ItemIndex {
 public:
  explicit ItemIndex(const Items& items) : items_(items) {}

  std::string key_of(uint32_t task) const;
  bool has_key(uint32_t task, std::string_view key) const;
  // Whether the key is a row that lacks one of the columns that can reach a task.
  bool is_partial(std::string_view key) const;
  size_t copy_of(uint32_t task);
  std::optional<uint32_t> find(std::string_view key, uint32_t copy);

 private:
  using ColumnList = std::vector<size_t>;
  // The part of a key that is compared.
  struct Projection {
    ColumnList columns;
    std::string text;
  };
  // The hash of a task's projection, and the task.
  using Entry = std::pair<size_t, uint32_t>;

  Projection project(std::string_view key) const;
  std::string project(uint32_t task, const ColumnList& columns) const;
  const std::vector<Entry>& sorted_by(const ColumnList& columns);

  const Items& items_;
  std::map<ColumnList, std::vector<Entry>> entries_;
};

}  // namespace rankd
