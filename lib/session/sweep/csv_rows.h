// Splits CSV text into rows, with libcsv.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"

namespace rankd {

struct CsvRow {
  // The line on which the row starts, from 1.
  size_t line = 0;
  std::vector<std::string> cells;
};

// Calls `visit` for each row that has more than white space in its cells, until it returns false.
// Cells keep their spaces. Lines may end in LF, CRLF or CR, each of which is LF inside a cell. A
// failure's message starts with "LINE: ".
Result<> for_each_csv_row(std::string_view text, char separator,
                          const std::function<Result<bool>(CsvRow& row)>& visit);

}  // namespace rankd
