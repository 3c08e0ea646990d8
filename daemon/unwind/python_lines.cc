#include "daemon/unwind/python_lines.h"

#include <algorithm>

namespace rankd {
namespace {

// 3.9 has pairs of bytes: how far the next line's code starts, and by how much the line changes.
int64_t line_by_starts(std::string_view table, int64_t line, int64_t offset) {
  for (int64_t start = 0; table.size() >= 2; table.remove_prefix(2)) {
    start += static_cast<uint8_t>(table[0]);
    if (start > offset) break;
    line += static_cast<int8_t>(table[1]);
  }
  return line;
}

// 3.10 has pairs of bytes: the length of a run of code, and by how much its line differs.
int64_t line_by_runs(std::string_view table, int64_t line, int64_t offset) {
  constexpr int8_t kNoLine = -128;
  for (int64_t end = 0; table.size() >= 2; table.remove_prefix(2)) {
    const auto change = static_cast<int8_t>(table[1]);
    if (change != kNoLine) line += change;
    end += static_cast<uint8_t>(table[0]);
    if (end > offset) return change == kNoLine ? 0 : line;
  }
  return 0;
}

// Six bits to a byte, lowest first, with bit 6 set where more follow. The lowest bit is the sign.
int64_t read_signed_varint(std::string_view bytes) {
  int64_t value = 0;
  for (int shift = 0; const char byte : bytes.substr(0, 6)) {
    value |= int64_t{byte & 63} << shift;
    shift += 6;
    if ((byte & 64) == 0) break;
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

// From 3.11, only an entry's first byte has its top bit set. That byte holds the entry's kind, and
// its length in two-byte code units.
int64_t line_by_locations(std::string_view table, int64_t line, int64_t offset) {
  constexpr int kSameLine = 10;
  constexpr int kFirstWithVarint = 13;
  constexpr int kNoLocation = 15;
  int64_t end = 0;
  for (size_t at = 0; at < table.size(); ++at) {
    const auto first = static_cast<uint8_t>(table[at]);
    if (first < 128) continue;
    const int kind = first >> 3 & 15;
    if (kind < kFirstWithVarint) {
      line += std::max(kind - kSameLine, 0);
    } else if (kind != kNoLocation) {
      line += read_signed_varint(table.substr(at + 1));
    }
    end += 2L * ((first & 7) + 1);
    if (end > offset) return kind == kNoLocation ? 0 : line;
  }
  return 0;
}

}  // namespace

uint32_t find_python_line(uint32_t minor, std::string_view table, int64_t first_line,
                          int64_t offset) {
  // The frame has yet to run its first instruction.
  int64_t line = first_line;
  if (offset >= 0) {
    const auto decode = minor == 9    ? line_by_starts
                        : minor == 10 ? line_by_runs
                                      : line_by_locations;
    line = decode(table, first_line, offset);
  }
  return static_cast<uint32_t>(std::clamp<int64_t>(line, 0, INT32_MAX));
}

}  // namespace rankd
