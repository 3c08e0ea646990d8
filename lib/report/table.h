#pragma once

#include <string>
#include <vector>

namespace rankd {

using TableRow = std::vector<std::string>;

// Aligns the columns, and makes each cell printable. The first row holds the headings. An empty
// cell is "-", so that awk counts the columns right.
std::string tabulate(std::vector<TableRow> rows);

}  // namespace rankd
