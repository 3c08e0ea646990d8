#pragma once

#include <charconv>
#include <concepts>
#include <expected>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankd {

// Parses the whole of `text` as a number. Returns nothing if the text is not a number or is out of
// range.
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

// Converts ASCII letters to lower case, and leaves all other bytes alone.
std::string to_lower(std::string_view text);

// A count with its noun in the singular or plural: "1 rank", "2 ranks".
std::string counted(size_t count, std::string_view noun);

// Compares two secrets in constant time, so that timing does not reveal where they differ.
bool is_same_secret(std::string_view left, std::string_view right);

bool is_utf8(std::string_view bytes);
// Converts UTF-16 to UTF-8. On failure, returns the index of the unpaired surrogate.
std::expected<std::string, size_t> utf16_to_utf8(std::u16string_view units);

// Replaces each byte that is not part of a UTF-8 character with U+FFFD. Protocol Buffers refuses
// a string field that is not UTF-8, so a message that quotes a path or an argument needs this.
std::string to_valid_utf8(std::string_view bytes);

// Makes any bytes safe for one line of a terminal or a log. Control characters, and bytes that are
// not UTF-8, are written as \n, \t, \r or \x1b. rankd passes every name, path and message of
// another program through this function before printing it.
std::string printable(std::string_view bytes);

// "<program>: <message>" as one printable line, with its newline.
std::string message_line(std::string_view program, std::string_view message);

}  // namespace rankd
