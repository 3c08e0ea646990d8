#include "lib/report/table.h"

#include <fmt/format.h>

#include <algorithm>

#include "lib/base/core/text.h"

namespace rankd {

std::string tabulate(std::vector<TableRow> rows) {
  std::vector<size_t> widths(rows.front().size());
  for (TableRow& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      std::string& cell = row[column];
      cell = cell.empty() ? "-" : printable(cell);
      widths[column] = std::max(widths[column], cell.size());
    }
  }
  std::string text;
  for (const TableRow& row : rows) {
    for (size_t column = 0; column + 1 < row.size(); ++column) {
      text += fmt::format("{:<{}}  ", row[column], widths[column]);
    }
    text += row.back() + '\n';
  }
  return text;
}

}  // namespace rankd
