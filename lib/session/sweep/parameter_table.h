// The file of --table: a header that names the columns, and a row of values for each task.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/model/formats/text_file.h"
#include "lib/session/sweep/csv_rows.h"
#include "lib/session/sweep/table_header.h"

namespace rankd {

// Owns the names and the values. Each value is the text that the user typed.
class ParameterTable {
 public:
  static constexpr size_t kLongestRow = 64 << 10;

  // `wanted` is as in find_table_header(). A failure names the file and the line.
  static Result<ParameterTable> read(const TextFile& file, const ColumnNames& wanted);

  // The names have no white space around them, and none is empty or repeated.
  const std::vector<std::string>& names() const { return names_; }
  size_t size() const { return lines_.size(); }
  std::string_view value(size_t row, size_t column) const;
  // "cases.csv:7".
  std::string locate(size_t row) const;

 private:
  Result<> set_header(const CsvRow& header);
  Result<> add_row(const CsvRow& row);

  std::string file_name_;
  size_t header_line_ = 0;
  std::vector<std::string> names_;
  // For each name, the position of its cell in the file's rows.
  std::vector<size_t> positions_;
  std::vector<uint32_t> lines_;
  // The values are concatenated in `text_`, row by row, and `ends_` has the end of each.
  std::string text_;
  std::vector<uint32_t> ends_;
};

}  // namespace rankd
