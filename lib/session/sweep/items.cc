#include "lib/session/sweep/items.h"

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/session/sweep/sweep_report.h"

namespace rankd {
namespace {

Failure too_many_items() { return fail("a sweep has at most {} tasks", Items::kMostItems); }

}  // namespace

Result<Items> Items::of_lines(const TextFile& file) {
  Items items;
  const auto add = [&](std::string_view line, size_t /*number*/) -> Result<> {
    if (line.size() > kLongestItem) return fail("an item has at most {} KiB", kLongestItem >> 10);
    if (items.size_++ == kMostItems) return too_many_items();
    items.text_ += line;
    items.ends_.push_back(items.text_.size());
    return {};
  };
  RANKD_TRY(file.for_each_line(add, TextFile::Syntax::kNoComments));
  return items;
}

Result<Items> Items::of_array(std::string_view text) {
  Items items;
  for (const std::string_view entry : split(text, ',')) {
    const std::vector<std::string_view> parts = split(entry, ':');
    const std::vector<std::string_view> ends = split(parts[0], '-');
    const auto first = parse_number<uint64_t>(trim(ends.front()));
    const auto last = parse_number<uint64_t>(trim(ends.back()));
    const auto step = parse_number<uint64_t>(parts.size() > 1 ? trim(parts[1]) : "1");
    if (!first || !last || step.value_or(0) == 0 || ends.size() > 2 || parts.size() > ends.size())
      return fail("\"{:.40}\" is not N, FIRST-LAST or FIRST-LAST:STEP", entry);
    if (*first > *last) return fail("{} counts down; write the lower number first", trim(entry));
    const uint64_t steps = (*last - *first) / *step;
    if (steps >= kMostItems - items.size_) return too_many_items();
    size_t width = 0;
    for (const std::string_view end : ends) {
      if (trim(end).starts_with('0')) width = std::max(width, trim(end).size());
    }
    items.runs_.push_back({items.size_, *first, *step, width});
    items.size_ += steps + 1;
  }
  return items;
}

Result<Items> Items::of_table(ParameterTable table, const ColumnNames& used) {
  if (table.size() > kMostItems) return too_many_items();
  Items items;
  items.size_ = table.size();
  const std::vector<std::string>& names = table.names();
  if (const auto named = std::ranges::find(names, "item"); named != names.end())
    items.item_column_ = named - names.begin();
  for (size_t column = 0; column < names.size(); ++column) {
    if (column == items.item_column_ || used.contains(names[column]))
      items.used_columns_.push_back(column);
  }
  items.has_task_column_ = std::ranges::count(names, "task") > 0;
  items.table_ = std::move(table);
  return items;
}

const Items::Run& Items::run_of(uint32_t task) const {
  return *(std::ranges::upper_bound(runs_, task, {}, &Run::first_task) - 1);
}

std::string Items::operator[](uint32_t task) const {
  if (runs_.empty()) return unpadded(task);
  return fmt::format("{:0>{}}", unpadded(task), run_of(task).width);
}

std::string Items::unpadded(uint32_t task) const {
  if (table_) return std::string(table_->value(task, item_column_));
  if (runs_.empty()) {
    const uint32_t start = task == 0 ? 0 : ends_[task - 1];
    return text_.substr(start, ends_[task] - start);
  }
  const Run& run = run_of(task);
  return std::to_string(run.first + (task - run.first_task) * run.step);
}

TaskValues Items::values_of(uint32_t task) const {
  TaskValues values;
  values.task.set_index(task);
  values.task.set_item((*this)[task]);
  for (size_t column = 0; table_ && column < table_->names().size(); ++column)
    values.columns.emplace(table_->names()[column], table_->value(task, column));
  if (has_task_column_) values.columns.emplace("RANKD_TASK", std::to_string(task));
  return values;
}

TaskValues Items::made_up_values(uint32_t task, const std::string& text) const {
  TaskValues values;
  values.task.set_index(task);
  values.task.set_item(text);
  if (!table_) return values;
  for (const std::string& name : table_->names()) values.columns.emplace(name, text);
  if (has_task_column_) values.columns.emplace("RANKD_TASK", std::to_string(task));
  return values;
}

std::string_view Items::number_placeholder() const {
  return has_task_column_ ? "%{RANKD_TASK}" : "%{task}";
}

std::string Items::locate(uint32_t task) const {
  return table_ ? table_->locate(task) : name_task(task, *this);
}

}  // namespace rankd
