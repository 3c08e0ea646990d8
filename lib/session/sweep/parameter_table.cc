#include "lib/session/sweep/parameter_table.h"

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/model/command/expansion.h"

namespace rankd {
namespace {

constexpr std::string_view kTableByteOrderMark = "\xef\xbb\xbf";

Result<> check_is_plain_text(std::string_view text) {
  if (text.starts_with("PK\x03\x04") || text.starts_with("\xd0\xcf\x11\xe0"))
    return fail("1: this is a spreadsheet's own format; save the sheet as CSV");
  if (!text.contains('\0') && is_utf8(text)) return {};
  for (size_t number = 1; const std::string_view line : split(text, '\n')) {
    if (line.contains('\0')) return fail("{}: it has a NUL byte; save the file as UTF-8", number);
    if (!is_utf8(line)) return fail("{}: it is not UTF-8; save the file as UTF-8", number);
    ++number;
  }
  return {};
}

std::string_view column_name_in(std::string_view cell) {
  // Files that were joined with cat have a byte-order mark on later lines too.
  while (cell.starts_with(kTableByteOrderMark)) cell.remove_prefix(kTableByteOrderMark.size());
  return trim(cell);
}

// The offset at which the line with this number starts.
size_t find_line(std::string_view text, size_t number) {
  size_t at = 0;
  for (; number > 1 && (at = text.find_first_of("\r\n", at)) != std::string_view::npos; --number)
    at += text.substr(at).starts_with("\r\n") ? 2 : 1;
  return std::min(at, text.size());
}

}  // namespace

Result<ParameterTable> ParameterTable::read(const TextFile& file, const ColumnNames& wanted) {
  if (!file.text()) return Failure(file.text().error());
  std::string text = *file.text();
  while (text.starts_with(kTableByteOrderMark)) text.erase(0, kTableByteOrderMark.size());
  ParameterTable table;
  table.file_name_ = file.name();
  const auto read_rows = [&]() -> Result<> {
    RANKD_TRY(check_is_plain_text(text));
    const TableHeader header = find_table_header(text, wanted);
    // Blank lines in place of the title keep the numbers of the other lines.
    text.replace(0, find_line(text, header.line), header.line - 1, '\n');
    return for_each_csv_row(text, header.separator, [&](const CsvRow& row) -> Result<bool> {
      RANKD_TRY(table.names_.empty() ? table.set_header(row) : table.add_row(row));
      return true;
    });
  };
  if (const Result<> done = read_rows(); !done)
    return fail_as(done.error().kind, "{}:{}", file.name(), done.error().message);
  if (table.names_.empty()) return fail("{} has no header that names the columns", file.name());
  return table;
}

Result<> ParameterTable::set_header(const CsvRow& header) {
  header_line_ = header.line;
  ColumnNames seen;
  for (size_t position = 0; position < header.cells.size(); ++position) {
    const std::string_view name = column_name_in(header.cells[position]);
    if (name.empty()) continue;
    if (name.size() > kLongestColumnName)
      return fail("a column's name has at most {} bytes, unlike {:.40}", kLongestColumnName, name);
    if (!seen.emplace(name).second) return fail("the header has the column \"{}\" twice", name);
    names_.emplace_back(name);
    positions_.push_back(position);
  }
  if (names_.size() > 1 && std::ranges::all_of(names_, looks_like_number)) {
    return fail("this row has only numbers, and no header above it names the columns");
  }
  return {};
}

Result<> ParameterTable::add_row(const CsvRow& row) {
  const std::vector<std::string>& cells = row.cells;
  if (cells.size() <= positions_.back()) {
    const auto missing = std::ranges::lower_bound(positions_, cells.size()) - positions_.begin();
    return fail("the row is too short: it has no value for the column \"{}\" of line {}",
                names_[missing], header_line_);
  }
  // R and pandas write the rows' numbers in a first column without a name.
  for (size_t position = 1; position < cells.size(); ++position) {
    if (!trim(cells[position]).empty() && !std::ranges::binary_search(positions_, position)) {
      return fail(
          "the header on line {} names no column for \"{:.40}\", the row's value number {}; put "
          "quotes around a value that holds the separator",
          header_line_, cells[position], position + 1);
    }
  }
  const size_t start = text_.size();
  bool repeats_header = names_.size() > 1;
  for (size_t column = 0; column < names_.size(); ++column) {
    const std::string& cell = cells[positions_[column]];
    repeats_header = repeats_header && column_name_in(cell) == names_[column];
    text_ += cell;
    ends_.push_back(text_.size());
  }
  if (repeats_header) return fail("the row repeats the header of line {}", header_line_);
  if (text_.size() - start > kLongestRow)
    return fail("a row has at most {} KiB", kLongestRow >> 10);
  lines_.push_back(row.line);
  return {};
}

std::string_view ParameterTable::value(size_t row, size_t column) const {
  const size_t cell = row * names_.size() + column;
  const uint32_t start = cell == 0 ? 0 : ends_[cell - 1];
  return std::string_view(text_).substr(start, ends_[cell] - start);
}

std::string ParameterTable::locate(size_t row) const {
  return fmt::format("{}:{}", file_name_, lines_[row]);
}

}  // namespace rankd
