// Decodes a Python code object's line table, which has three formats.
#pragma once

#include <cstdint>
#include <string_view>

namespace rankd {

// The line of the instruction at the byte `offset`, or 0 if it has none. `minor` is the release of
// CPython 3 that made `table`, which may hold any bytes.
uint32_t find_python_line(uint32_t minor, std::string_view table, int64_t first_line,
                          int64_t offset);

}  // namespace rankd
