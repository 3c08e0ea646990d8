#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/model/command/expansion.h"
#include "lib/model/formats/text_file.h"
#include "lib/session/sweep/parameter_table.h"

namespace rankd {

// What replaces the placeholders of one task.
struct TaskValues {
  Placeholders kinds() const { return {.task = &task, .columns = &columns}; }
  // Replaces the task's placeholders, and leaves any others.
  std::string fill(std::string_view text) const { return expand(text, kinds(), {}).value_or(""); }

  v1::Task task;
  Columns columns;
};

// A sweep's items, one for each task, in order. They are the lines of a file, numbers, or the rows
// of a table. The item of a row is its value in the column "item", or else in the first column.
class Items {
 public:
  static constexpr uint32_t kMostItems = 10'000'000;
  static constexpr size_t kLongestItem = 64 << 10;

  // Makes an item of each non-blank line, without the white space around it. "#" is not special.
  static Result<Items> of_lines(const TextFile& file);
  // Parses a list such as "1-100,200-300:10,7". A range with leading zeros, such as "008-010",
  // keeps its width.
  static Result<Items> of_array(std::string_view text);
  // `used` has the names in the placeholders that decide what a task does.
  static Result<Items> of_table(ParameterTable table, const ColumnNames& used);

  uint32_t size() const { return size_; }
  std::string operator[](uint32_t task) const;
  // Like operator[], but an array's number has no leading zeros.
  std::string unpadded(uint32_t task) const;
  TaskValues values_of(uint32_t task) const;
  // The values of a task whose item and every column are `text`, for trying out a pattern.
  TaskValues made_up_values(uint32_t task, const std::string& text) const;
  // "%{task}", or "%{RANKD_TASK}" where a column has taken that name.
  std::string_view number_placeholder() const;
  // "cases.csv:7" for a row, and otherwise "task 3 (water)".
  std::string locate(uint32_t task) const;

  // Null unless the items are rows.
  const ParameterTable* table() const { return table_ ? &*table_ : nullptr; }
  // The columns whose values can reach a task, which include that of the item.
  const std::vector<size_t>& used_columns() const { return used_columns_; }

 private:
  struct Run {
    uint32_t first_task = 0;
    uint64_t first = 0;
    uint64_t step = 1;
    size_t width = 0;
  };

  const Run& run_of(uint32_t task) const;

  uint32_t size_ = 0;
  std::vector<Run> runs_;
  // The lines are concatenated in `text_`, and `ends_` has the end of each.
  std::string text_;
  std::vector<uint32_t> ends_;
  std::optional<ParameterTable> table_;
  size_t item_column_ = 0;
  bool has_task_column_ = false;
  std::vector<size_t> used_columns_;
};

}  // namespace rankd
