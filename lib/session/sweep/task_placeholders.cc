#include "lib/session/sweep/task_placeholders.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

// Shell syntax such as ${name%{*} is not mistaken for a placeholder.
bool starts_like_placeholder(std::string_view text, const Items& items) {
  const std::string_view inside = trim(text.substr(2));
  if (inside.empty()) return false;
  const auto first = static_cast<uint8_t>(inside.front());
  return std::isalnum(first) != 0 || (items.table() != nullptr && (first == '_' || first >= 0x80));
}

std::string_view leading_placeholder(std::string_view text) {
  return text.substr(0, std::min(text.find_first_of("}\n"), text.size() - 1) + 1);
}

Failure unknown_placeholder(std::string_view written, const Items& items) {
  if (items.table() != nullptr) {
    return fail(
        "{:.40} is not a column of the table, which has {:.400}; write %%{{ for a plain %{{",
        written, fmt::format("\"{}\"", fmt::join(items.table()->names(), "\", \"")));
  }
  return fail(
      "{:.40} is neither %{{item}} nor %{{task}}; write %%{{ for a plain %{{, or add --expand for "
      "a "
      "rank's placeholders",
      written);
}

// With --expand, each placeholder must be either the task's or a rank's.
Result<> check_beside_ranks(std::string_view text, const Items& items) {
  const TaskValues values = items.made_up_values(0, "a");
  for (size_t at = 0; (at = text.find("%{", at)) != std::string_view::npos; ++at) {
    if (at > 0 && text[at - 1] == '%') continue;
    const std::string_view written = leading_placeholder(text.substr(at));
    const Result<bool> of_rank = check_placeholders(written, {.braces = true});
    const bool is_tasks = match_task_placeholder(text.substr(at), values.kinds()) > 0;
    if (is_tasks && of_rank)
      return fail("with --expand, {} is both a column and a rank's placeholder; rename the column",
                  written);
    if (!is_tasks && !of_rank) {
      return fail("{}; with --expand, {}", unknown_placeholder(written, items).error().message,
                  of_rank.error().message);
    }
  }
  return {};
}

}  // namespace

std::vector<std::string*> texts_with_placeholders(v1::JobSpec& spec) {
  std::vector<std::string*> texts{spec.mutable_streams()->mutable_output_directory()};
  const auto add = [&](auto* list) {
    for (std::string& text : *list) texts.push_back(&text);
  };
  for (v1::App& app : *spec.mutable_apps()) {
    add(app.mutable_argv());
    add(app.mutable_environment());
    texts.push_back(app.mutable_directory());
  }
  for (v1::RankOverride& change : *spec.mutable_overrides()) {
    add(change.mutable_argv());
    add(change.mutable_wrapper());
    add(change.mutable_environment());
  }
  return texts;
}

void add_placeholder_names(std::string_view text, ColumnNames& names) {
  for (size_t at = 0; (at = text.find("%{", at)) != std::string_view::npos; ++at) {
    const std::string_view rest = text.substr(at + 2, kLongestColumnName + 1);
    for (size_t end = 0; (end = rest.find('}', end)) != std::string_view::npos; ++end)
      names.emplace(rest.substr(0, end));
  }
}

Result<> check_task_text(const Items& items, std::string& text, std::string_view file) {
  if (!text.contains("%{")) return {};
  const TaskValues values = items.made_up_values(0, "a");
  for (size_t at = 0; (at = text.find("%{", at)) != std::string::npos; ++at) {
    const std::string_view rest = std::string_view(text).substr(at);
    if (match_task_placeholder(rest, values.kinds()) > 0 || !starts_like_placeholder(rest, items))
      continue;
    if (at > 0 && text[at - 1] == '%') {
      text.erase(at, 1);
      continue;
    }
    Result<> failure = unknown_placeholder(leading_placeholder(rest), items);
    if (file.empty()) return failure;
    const auto line = std::ranges::count(std::string_view(text).substr(0, at), '\n') + 1;
    return within(fmt::format("{}:{}", file, line), std::move(failure));
  }
  return {};
}

Result<> check_task_placeholders(const Items& items, std::span<const std::string> chosen,
                                 v1::JobSpec& spec) {
  if (spec.expand() && items.table() == nullptr) return {};
  std::vector<std::string*> texts = texts_with_placeholders(spec);
  for (v1::App& app : *spec.mutable_apps()) {
    for (std::string& entry : *app.mutable_environment()) {
      if (entry.contains("%{") && std::ranges::count(chosen, entry) == 0) std::erase(texts, &entry);
    }
  }
  for (std::string* text : texts)
    RANKD_TRY(spec.expand() ? check_beside_ranks(*text, items) : check_task_text(items, *text));
  return {};
}

Result<> put_row_in_spec(const TaskValues& values, v1::JobSpec& spec) {
  std::vector<const std::string*> multi_prog;
  for (const v1::RankOverride& change : spec.overrides()) {
    for (const std::string& word : change.argv()) multi_prog.push_back(&word);
  }
  for (std::string* text : texts_with_placeholders(spec)) {
    if (!text->contains("%{")) continue;
    Placeholders kinds = values.kinds();
    kinds.braces = spec.expand();
    if (std::ranges::count(multi_prog, text) > 0) kinds.offset = 0;
    *text = RANKD_TRY(expand_for_task(*text, kinds));
  }
  return {};
}

}  // namespace rankd
