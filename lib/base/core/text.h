#pragma once

#include <charconv>
#include <concepts>
#include <expected>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankd {

// The whole of `text` as a number, or nothing if it is not one or does not fit.
template <std::integral Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
  Number number{};
  const char* end = text.end();
  const auto [stop, error] = std::from_chars(text.begin(), end, number, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return number;
}

// The text without the white space at either end.
std::string_view trim(std::string_view text);

// Splits at each separator. Empty pieces are kept, so "" gives one piece.
std::vector<std::string_view> split(std::string_view text, char separator);

// The runs of characters between white space.
std::vector<std::string_view> split_words(std::string_view text);

// Changes only ASCII letters.
std::string to_lower(std::string_view text);

// "1 rank", "2 ranks".
std::string counted(size_t count, std::string_view noun);

// Whether two secrets are equal, in a time that does not tell where they differ.
bool is_same_secret(std::string_view left, std::string_view right);

bool is_utf8(std::string_view bytes);
// The error is the index of a surrogate that lacks its other half.
std::expected<std::string, size_t> utf16_to_utf8(std::u16string_view units);

// Replaces each byte that is not part of a UTF-8 character with U+FFFD. Protocol Buffers refuses
// a string field that is not UTF-8, so a message that quotes a path or an argument needs this.
std::string to_valid_utf8(std::string_view bytes);

// Makes any bytes safe for one line of a terminal or a log. Control characters, and bytes that are
// not UTF-8, are written as \n, \t, \r or \x1b. Everything that rankd itself prints of a name, a
// path or another program's words goes through here.
std::string printable(std::string_view bytes);

// "<program>: <message>" as one printable line, with its newline.
std::string message_line(std::string_view program, std::string_view message);

}  // namespace rankd
