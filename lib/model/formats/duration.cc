#include "lib/model/formats/duration.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

constexpr double kMinute = 60;
constexpr double kHour = 60 * kMinute;
constexpr double kDay = 24 * kHour;
// The longest duration. It must still fit in 64 bits as nanoseconds.
constexpr double kMostSeconds = 1e9;
constexpr std::string_view kDecimalCharacters = "0123456789.";

std::optional<double> parse_decimal(std::string_view text) {
  double number = 0;
  const char* end = text.end();
  const auto [stop, error] = std::from_chars(text.begin(), end, number, std::chars_format::fixed);
  const bool is_plain = text.find_first_not_of(kDecimalCharacters) == std::string_view::npos;
  return error == std::errc() && stop == end && is_plain ? std::optional(number) : std::nullopt;
}

// Slurm writes the days before a dash, and Open MPI before a third colon.
std::optional<double> clock_seconds(std::string text) {
  const size_t dash = text.find('-');
  if (dash < text.find(':') && std::ranges::count(text, ':') == 2) text[dash] = ':';
  const std::vector<std::string_view> fields = split(text, ':');
  constexpr std::array kFieldSeconds{1.0, kMinute, kHour, kDay};
  if (fields.size() > kFieldSeconds.size()) return std::nullopt;
  double seconds = 0;
  for (size_t place = 0; place < fields.size(); ++place) {
    const std::optional<double> number = parse_decimal(fields[fields.size() - 1 - place]);
    if (!number) return std::nullopt;
    seconds += *number * kFieldSeconds.at(place);
  }
  return seconds;
}

std::optional<double> seconds_with_units(std::string_view text) {
  using Unit = std::pair<std::string_view, double>;
  static constexpr auto kUnits = std::to_array<Unit>(
      {{"ms", 1e-3}, {"s", 1}, {"m", kMinute}, {"min", kMinute}, {"h", kHour}, {"d", kDay}});
  double seconds = 0;
  do {
    const std::string_view digits = text.substr(0, text.find_first_not_of(kDecimalCharacters));
    text.remove_prefix(digits.size());
    const std::string_view name = text.substr(0, text.find_first_of(kDecimalCharacters));
    text.remove_prefix(name.size());
    const std::optional<double> number = parse_decimal(digits);
    const auto* unit = std::ranges::find(kUnits, trim(name), &Unit::first);
    if (!number || unit == kUnits.end()) return std::nullopt;
    seconds += *number * unit->second;
  } while (!text.empty());
  return seconds;
}

}  // namespace

Result<uint64_t> parse_duration_ms(std::string_view text) {
  const std::string lower = to_lower(trim(text));
  std::optional<double> seconds = clock_seconds(lower);
  if (!seconds) seconds = seconds_with_units(lower);
  if (!seconds) {
    return fail("\"{:.80}\" is not a number of seconds, or a time such as 90s, 10m, 2h or 1:30:00",
                text);
  }
  if (*seconds > kMostSeconds)
    return fail("\"{:.80}\" is above the limit of {:.0f} seconds", text, kMostSeconds);
  return std::max<uint64_t>(std::llround(*seconds * 1000), *seconds > 0 ? 1 : 0);
}

}  // namespace rankd
