#include "lib/session/sweep/table_header.h"

#include <algorithm>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/session/sweep/csv_rows.h"

namespace rankd {
namespace {

constexpr size_t kRowsSampled = 100;

// A row that may be the header, if the text is read with this separator.
struct HeaderCandidate {
  TableHeader header;
  size_t wanted_names = 0;
  size_t filled_cells = 0;
  bool has_number = false;
  bool has_rows_below = false;
  bool fits_rows_below = false;

  // The greatest is the best.
  auto merit() const {
    return std::tuple(wanted_names, filled_cells > 1, SIZE_MAX - header.line, fits_rows_below,
                      filled_cells);
  }
};

bool is_filled(const std::string& cell) { return !trim(cell).empty(); }

size_t width_without_padding(const CsvRow& row) {
  return row.cells.rend() - std::find_if(row.cells.rbegin(), row.cells.rend(), is_filled);
}

std::vector<CsvRow> sample_rows(std::string_view text, char separator) {
  std::vector<CsvRow> rows;
  std::ignore = for_each_csv_row(text, separator, [&](CsvRow& row) {
    rows.push_back(row);
    return rows.size() < kRowsSampled;
  });
  return rows;
}

// `rows` starts with the candidate.
HeaderCandidate judge_header(std::span<const CsvRow> rows, char separator,
                             const ColumnNames& wanted) {
  const CsvRow& row = rows.front();
  const size_t width = width_without_padding(row);
  const auto fits = [&](const CsvRow& below) {
    return below.cells.size() >= width && width_without_padding(below) <= width;
  };
  std::set<std::string_view> names;
  for (const std::string& cell : row.cells) {
    if (wanted.contains(trim(cell))) names.insert(trim(cell));
  }
  return {.header = {separator, row.line},
          .wanted_names = names.size(),
          .filled_cells = static_cast<size_t>(std::ranges::count_if(row.cells, is_filled)),
          .has_number = std::ranges::any_of(row.cells, looks_like_number),
          .has_rows_below = rows.size() > 1,
          .fits_rows_below = std::ranges::all_of(rows.subspan(1), fits)};
}

// Whether `row` is one of the rows of values under `header`, even if a value equals a wanted name.
bool is_values_under(const HeaderCandidate& header, const HeaderCandidate& row) {
  return header.filled_cells > 1 && header.fits_rows_below && !header.has_number && row.has_number;
}

// Of the rows with equally many wanted names, a later one is chosen only over a row of one cell,
// which may be a title. Otherwise a row of values could hide the rows above it.
std::optional<HeaderCandidate> find_candidate(std::span<const CsvRow> rows, char separator,
                                              const ColumnNames& wanted) {
  std::optional<HeaderCandidate> best;
  for (; !rows.empty(); rows = rows.subspan(1)) {
    const HeaderCandidate next = judge_header(rows, separator, wanted);
    if (best && is_values_under(*best, next)) continue;
    if (!best || next.wanted_names > best->wanted_names ||
        (next.wanted_names == best->wanted_names && best->filled_cells == 1 &&
         next.filled_cells > 1 && next.has_rows_below)) {
      best = next;
    }
  }
  return best;
}

// Excel reads a first line such as "sep=;" as a statement of the separator.
std::optional<char> read_stated_separator(std::string_view text) {
  std::string line = to_lower(text.substr(0, text.find_first_of("\r\n")));
  std::erase(line, '"');
  return line.starts_with("sep=") && line.size() > 4 ? std::optional(line[4]) : std::nullopt;
}

}  // namespace

bool looks_like_number(std::string_view cell) {
  return cell.find_first_of("0123456789") != std::string_view::npos &&
         trim(cell).find_first_not_of("0123456789.,+-") == std::string_view::npos;
}

TableHeader find_table_header(std::string_view text, const ColumnNames& wanted) {
  const std::optional<char> stated = read_stated_separator(text);
  std::optional<HeaderCandidate> best;
  bool has_separator = false;
  for (const char separator : stated ? std::string(1, *stated) : "\t;,") {
    std::vector<CsvRow> rows = sample_rows(text, separator);
    if (stated && !rows.empty()) rows.erase(rows.begin());
    const std::optional<HeaderCandidate> next = find_candidate(rows, separator, wanted);
    if (!next) continue;
    const bool splits = std::ranges::find(rows, next->header.line, &CsvRow::line)->cells.size() > 1;
    if (!best || std::pair(next->merit(), splits) > std::pair(best->merit(), has_separator)) {
      best = next;
      has_separator = splits;
    }
  }
  if (!best) return {.separator = stated.value_or(','), .line = stated ? 2U : 1U};
  return {.separator = has_separator ? best->header.separator : '\0', .line = best->header.line};
}

}  // namespace rankd
