// Finds a table's separator, and its header below any title.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace rankd {

using ColumnNames = std::set<std::string, std::less<>>;

struct TableHeader {
  // '\0' for a table of one column, whose values may then hold any separator.
  char separator = ',';
  // The line on which the header starts, from 1.
  size_t line = 1;
};

bool looks_like_number(std::string_view cell);

// The header is the row that has the most of the `wanted` names, which are those that the sweep's
// placeholders use. Where no row has any, it is the first row of several cells. For text that is no
// table, the result is a guess, with which reading the rows will name the fault.
TableHeader find_table_header(std::string_view text, const ColumnNames& wanted);

}  // namespace rankd
