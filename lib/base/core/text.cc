#include "lib/base/core/text.h"

#include <fmt/format.h>
#include <utf8.h>

#include <cstdint>
#include <iterator>
#include <utility>

namespace rankd {
namespace {

constexpr std::string_view kSpace = " \t\r\n\v\f";

void append_escaped(std::string_view bytes, std::string& text) {
  constexpr std::string_view kNamed = "\n\t\r";
  for (const char byte : bytes) {
    const size_t named = kNamed.find(byte);
    text += named == std::string_view::npos ? fmt::format("\\x{:02x}", static_cast<uint8_t>(byte))
                                            : fmt::format("\\{}", "ntr"[named]);
  }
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
  std::string text;
  text.reserve(bytes.size());
  for (const auto* at = bytes.begin(); at != bytes.end();) {
    for (const auto* valid_end = utf8::find_invalid(at, bytes.end()); at != valid_end;) {
      const auto* start = at;
      const uint32_t point = utf8::unchecked::next(at);
      // Terminals also obey U+0080 to U+009F.
      if (point < 0x20 || (point >= 0x7f && point < 0xa0)) {
        append_escaped({start, at}, text);
      } else {
        text.append(start, at);
      }
    }
    if (at != bytes.end()) append_escaped({at++, 1}, text);
  }
  return text;
}

std::string message_line(std::string_view program, std::string_view message) {
  return fmt::format("{}: {}\n", program, printable(message));
}

bool is_utf8(std::string_view bytes) { return utf8::is_valid(bytes.begin(), bytes.end()); }

// utfcpp's own repair throws, in some releases, for text that ends inside a character.
std::string to_valid_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  for (const auto* at = bytes.begin();; ++at) {
    const auto* valid_end = utf8::find_invalid(at, bytes.end());
    text.append(std::exchange(at, valid_end), valid_end);
    if (at == bytes.end()) return text;
    text += "\uFFFD";
  }
}

std::expected<std::string, size_t> utf16_to_utf8(std::u16string_view units) {
  std::string text;
  try {
    utf8::utf16to8(units.begin(), units.end(), std::back_inserter(text));
  } catch (const utf8::exception&) {
    std::u16string converted;
    utf8::utf8to16(text.begin(), text.end(), std::back_inserter(converted));
    return std::unexpected(converted.size());
  }
  return text;
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool is_same_secret(std::string_view left, std::string_view right) {
  if (left.size() != right.size()) return false;
  unsigned difference = 0;
  for (size_t at = 0; at < left.size(); ++at) difference |= left[at] ^ right[at];
  return difference == 0;
}

}  // namespace rankd
