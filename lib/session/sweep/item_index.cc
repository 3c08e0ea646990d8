#include "lib/session/sweep/item_index.h"

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/session/sweep/journal_lines.h"

namespace rankd {
namespace {

std::string as_key_part(std::string_view text) { return as_field(text, "=,"); }

size_t hash_of(std::string_view text) { return std::hash<std::string_view>()(text); }

}  // namespace

std::string ItemIndex::key_of(uint32_t task) const {
  const ParameterTable* table = items_.table();
  if (table == nullptr) return as_field(items_[task]);
  std::string key;
  for (size_t column = 0; const std::string& name : table->names()) {
    key += fmt::format("{}{}={}", column == 0 ? "" : ",", as_key_part(name),
                       as_key_part(table->value(task, column)));
    ++column;
  }
  return key;
}

ItemIndex::Projection ItemIndex::project(std::string_view key) const {
  const ParameterTable* table = items_.table();
  if (table == nullptr) return {.text = std::string(key)};
  std::map<std::string_view, std::string_view> values;
  for (const std::string_view pair : split(key, ',')) {
    if (const size_t sign = pair.find('='); sign != std::string_view::npos)
      values.emplace(pair.substr(0, sign), pair.substr(sign + 1));
  }
  Projection projection;
  for (const size_t column : items_.used_columns()) {
    const auto value = values.find(as_key_part(table->names()[column]));
    if (value == values.end()) continue;
    projection.columns.push_back(column);
    projection.text.append(value->second) += ',';
  }
  // A key with none of the columns is not of this table, and must equal no task's projection.
  if (projection.columns.empty()) projection.text = "?";
  return projection;
}

std::string ItemIndex::project(uint32_t task, const ColumnList& columns) const {
  if (items_.table() == nullptr) return key_of(task);
  std::string text;
  for (const size_t column : columns)
    text += as_key_part(items_.table()->value(task, column)) + ',';
  return text;
}

const std::vector<ItemIndex::Entry>& ItemIndex::sorted_by(const ColumnList& columns) {
  const auto [found, is_new] = entries_.try_emplace(columns);
  std::vector<Entry>& entries = found->second;
  if (!is_new) return entries;
  entries.reserve(items_.size());
  for (uint32_t task = 0; task < items_.size(); ++task)
    entries.emplace_back(hash_of(project(task, columns)), task);
  std::ranges::sort(entries);
  return entries;
}

bool ItemIndex::has_key(uint32_t task, std::string_view key) const {
  const Projection wanted = project(key);
  return project(task, wanted.columns) == wanted.text;
}

bool ItemIndex::is_partial(std::string_view key) const {
  return project(key).columns != items_.used_columns();
}

size_t ItemIndex::copy_of(uint32_t task) {
  const std::vector<Entry>& entries = sorted_by(items_.used_columns());
  const size_t hash = hash_of(project(task, items_.used_columns()));
  return std::ranges::lower_bound(entries, Entry(hash, task)) -
         std::ranges::lower_bound(entries, Entry(hash, 0));
}

std::optional<uint32_t> ItemIndex::find(std::string_view key, uint32_t copy) {
  const Projection wanted = project(key);
  const std::vector<Entry>& entries = sorted_by(wanted.columns);
  const auto first = std::ranges::lower_bound(entries, Entry(hash_of(wanted.text), 0));
  if (copy >= entries.end() - first) return std::nullopt;
  const uint32_t task = first[copy].second;
  return project(task, wanted.columns) == wanted.text ? std::optional(task) : std::nullopt;
}

}  // namespace rankd
