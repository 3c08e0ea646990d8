#include "lib/base/sets/host_list.h"

#include <algorithm>
#include <cstdint>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

constexpr size_t kMaxNameLength = 255;

struct Span {
  uint64_t first = 0;
  uint64_t last = 0;
  size_t width = 0;
};

// One part of a pattern: literal text, followed by the numbers in brackets if there are any.
struct Part {
  std::string_view text;
  std::vector<Span> spans;
};

struct Pattern {
  std::vector<Part> parts;
  size_t count = 1;
};

Failure too_many() { return fail("it names more than {} hosts", kMaxHosts); }

Result<Span> parse_span(std::string_view text) {
  const size_t dash = text.find('-');
  const std::string_view low = trim(text.substr(0, dash));
  const auto first = parse_number<uint64_t>(low);
  const auto last =
      dash == std::string_view::npos ? first : parse_number<uint64_t>(trim(text.substr(dash + 1)));
  if (!first || !last) return fail("\"{}\" is not a number or a range such as 1-4", text);
  if (*last < *first) return fail("the range \"{}\" runs backward", text);
  if (*last - *first >= kMaxHosts) return too_many();
  return Span{*first, *last, low.size()};
}

// Takes one name's pattern off the front of `text`, up to its comma.
Result<Pattern> read_pattern(std::string_view& text) {
  Pattern pattern;
  size_t length = 0;
  while (!text.empty() && text.front() != ',') {
    Part& part = pattern.parts.emplace_back(text.substr(0, text.find_first_of("[],")));
    text.remove_prefix(part.text.size());
    part.text = trim(part.text);
    length += part.text.size();
    if (text.starts_with(']')) return fail("a \"]\" has no \"[\"");
    if (!text.starts_with('[')) break;
    const size_t close = text.find(']');
    if (close == std::string_view::npos) return fail("a \"[\" has no \"]\"");
    size_t numbers = 0;
    size_t width = 0;
    for (const std::string_view piece : split(text.substr(1, close - 1), ',')) {
      const Span span = part.spans.emplace_back(RANKD_TRY(parse_span(piece)));
      numbers += span.last - span.first + 1;
      width = std::max(width, span.width);
      if (numbers * pattern.count > kMaxHosts) return too_many();
    }
    pattern.count *= numbers;
    length += width;
    text.remove_prefix(close + 1);
  }
  if (length == 0) return fail("a host name is empty");
  if (length > kMaxNameLength) return fail("a host name is over {} bytes long", kMaxNameLength);
  return pattern;
}

void expand(std::span<const Part> parts, std::string name, std::vector<std::string>& names) {
  if (!parts.empty()) name += parts.front().text;
  if (parts.empty() || parts.front().spans.empty()) {
    names.push_back(std::move(name));
    return;
  }
  for (const Span& span : parts.front().spans) {
    for (uint64_t step = 0; step <= span.last - span.first; ++step) {
      expand(parts.subspan(1), fmt::format("{}{:0{}}", name, span.first + step, span.width), names);
    }
  }
}

Result<std::vector<std::string>> expand_all(std::string_view text) {
  std::vector<Pattern> patterns;
  for (size_t count = 0;; text.remove_prefix(1)) {
    count += patterns.emplace_back(RANKD_TRY(read_pattern(text))).count;
    if (count > kMaxHosts) return too_many();
    if (text.empty()) break;
  }
  std::vector<std::string> names;
  for (const Pattern& pattern : patterns) expand(pattern.parts, "", names);
  return names;
}

// Splits a name into a stem and a trailing number. A number of more than 18 digits stays in the
// stem.
struct Numbered {
  explicit Numbered(std::string_view name) {
    const size_t start = name.find_last_not_of("0123456789") + 1;
    stem = name.size() - start > 18 ? name : name.substr(0, start);
    digits = name.substr(stem.size());
  }
  std::string_view stem;
  std::string_view digits;
};

}  // namespace

Result<std::vector<std::string>> expand_host_list(std::string_view text) {
  return within(fmt::format("host list \"{:.80}\"", text), expand_all(trim(text)));
}

std::string compress_host_list(std::span<const std::string> names) {
  std::string text;
  for (size_t at = 0; at < names.size();) {
    if (at > 0) text += ',';
    const Numbered head(names[at]);
    const auto in_group = [&](size_t index) {
      if (index >= names.size()) return false;
      const Numbered name(names[index]);
      return name.stem == head.stem && !name.digits.empty();
    };
    if (!in_group(at) || !in_group(at + 1)) {
      text += names[at++];
      continue;
    }
    text.append(head.stem).append("[");
    while (in_group(at)) {
      const std::string_view first = Numbered(names[at]).digits;
      std::string_view last = first;
      for (uint64_t next = *parse_number<uint64_t>(first) + 1; in_group(++at); ++next) {
        const std::string_view digits = Numbered(names[at]).digits;
        if (digits != fmt::format("{:0{}}", next, first.size())) break;
        last = digits;
      }
      text += first;
      if (last != first) text.append("-").append(last);
      text += in_group(at) ? ',' : ']';
    }
  }
  return text;
}

}  // namespace rankd
