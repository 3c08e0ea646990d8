#include "lib/base/core/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>

namespace rankd {
namespace {

constexpr std::string_view kSpace = " \t\r\n\v\f";

// The length of the UTF-8 character that `bytes` starts with, or 0 if there is none.
size_t character_length(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = 2 + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  if (bytes.size() < length) return 0;
  uint32_t point = lead & (0x7fU >> length);
  for (const char byte : bytes.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    point = point << 6 | (byte & 0x3f);
  }
  const bool overlong = (length == 3 && point < 0x800) || (length == 4 && point < 0x10000);
  const bool surrogate = point >= 0xd800 && point <= 0xdfff;
  return overlong || surrogate || point > 0x10ffff ? 0 : length;
}

}  // namespace

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end; (end = text.find(separator)) != std::string_view::npos;) {
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  pieces.push_back(text);
  return pieces;
}

std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  for (text = trim(text); !text.empty(); text = trim(text.substr(words.back().size()))) {
    words.push_back(text.substr(0, text.find_first_of(kSpace)));
  }
  return words;
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string printable(std::string_view bytes) {
  constexpr std::string_view kNamed = "\n\t\r";
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const size_t length = character_length(bytes);
    const auto lead = static_cast<uint8_t>(bytes[0]);
    // Terminals also obey U+0080 to U+009F.
    const bool is_control = lead < 0x20 || lead == 0x7f ||
                            (length == 2 && lead == 0xc2 && static_cast<uint8_t>(bytes[1]) < 0xa0);
    if (length > 0 && !is_control) {
      text += bytes.substr(0, length);
      bytes.remove_prefix(length);
      continue;
    }
    const size_t named = kNamed.find(bytes[0]);
    text += named == std::string_view::npos ? fmt::format("\\x{:02x}", lead)
                                            : fmt::format("\\{}", "ntr"[named]);
    bytes.remove_prefix(1);
  }
  return text;
}

std::string message_line(std::string_view program, std::string_view message) {
  return fmt::format("{}: {}\n", program, printable(message));
}

std::string to_valid_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const size_t length = character_length(bytes);
    text += length == 0 ? "\uFFFD" : bytes.substr(0, length);
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

}  // namespace rankd
