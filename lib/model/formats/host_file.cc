#include "lib/model/formats/host_file.h"

#include <algorithm>
#include <optional>

#include "lib/base/core/text.h"
#include "lib/base/sets/host_list.h"
#include "lib/base/sets/size_limits.h"
#include "lib/model/formats/words.h"

namespace rankd {
namespace {

// One host name or pattern of a host list, with its attributes.
struct Entry {
  std::string_view pattern;
  bool excluded = false;
  std::optional<uint32_t> slots;
  std::optional<uint32_t> max_slots;
  Login login;
};

// Splits at the separators that stand outside brackets.
std::vector<std::string_view> split_outside_brackets(std::string_view text,
                                                     std::string_view separators) {
  std::vector<std::string_view> pieces;
  size_t start = 0;
  bool inside = false;
  for (size_t at = 0; at <= text.size(); ++at) {
    if (at < text.size() && (text[at] == '[' || text[at] == ']')) inside = text[at] == '[';
    if (at < text.size() && (inside || !separators.contains(text[at]))) continue;
    if (at > start) pieces.push_back(text.substr(start, at - start));
    start = at + 1;
  }
  return pieces;
}

Result<> set_once(std::optional<uint32_t>& count, std::string_view value, std::string_view word) {
  const uint32_t number = RANKD_TRY(parse_count(value, 0, kMaxRanks, word));
  if (count && *count != number)
    return fail("\"{:.80}\" contradicts the count of {} before it", word, *count);
  count = number;
  return {};
}

Result<> read_attribute(std::string_view word, Entry& entry) {
  const size_t equals = word.find('=');
  if (equals == std::string_view::npos) {
    if (word.find_first_of("-0123456789") != 0)
      return fail("\"{:.80}\" is not a count or slots=N; put each host on its own line", word);
    return set_once(entry.slots, word, word);
  }
  std::string key = to_lower(word.substr(0, equals));
  std::ranges::replace(key, '-', '_');
  const std::string_view value = word.substr(equals + 1);
  if (key == "slots" || key == "slot" || key == "cpu" || key == "count") {
    return value == "*" || to_lower(value) == "auto" ? Result<>()
                                                     : set_once(entry.slots, value, word);
  }
  for (const std::string_view stem : {"slots", "cpu", "count"}) {
    if (key == fmt::format("max_{}", stem) || key == fmt::format("{}_max", stem))
      return set_once(entry.max_slots, value, word);
  }
  if (key == "user" || key == "username" || key == "user_name") {
    entry.login.user = RANKD_TRY(parse_user_name(value));
    return {};
  }
  if (key == "port") {
    entry.login.port = RANKD_TRY(parse_count(value, 1, UINT16_MAX, word));
    return {};
  }
  // "ifhn" names the network interface for Hydra's daemons. rankd's daemons find a working one
  // themselves.
  if (key == "ifhn") return {};
  if (key == "binding")
    return fail("a binding for one host is not supported; pass -bind-to, or use a rankfile");
  return fail("\"{:.80}\" is unknown; a host may have slots=N, max_slots=N, user=NAME and port=N",
              word);
}

// "^name", "user@name:4", "name:4:ifhn=x", "[::1]:4", or a bare IPv6 address.
Result<Entry> read_name(std::string_view word) {
  Entry entry;
  if (word.starts_with("!^")) word.remove_prefix(1);
  entry.excluded = word.starts_with('^');
  word.remove_prefix(entry.excluded ? 1 : 0);
  if (const size_t at = word.substr(0, word.find('=')).rfind('@'); at != std::string_view::npos) {
    entry.login.user = RANKD_TRY(parse_user_name(word.substr(0, at)));
    word.remove_prefix(at + 1);
  }
  std::vector<std::string_view> fields = split_outside_brackets(word, ":");
  if (word.contains("::") ? !word.starts_with('[') : fields.size() == 8) fields = {word};
  if (fields.empty() || (word.starts_with(':') && !word.starts_with("::")))
    return fail("a host name is empty");
  if (word.ends_with(':') && fields.front() != word)
    return fail("\"{:.80}\" has no count after its colon", word);
  entry.pattern = fields.front();
  if (entry.pattern.starts_with('[') && entry.pattern.ends_with(']') &&
      entry.pattern.contains(':')) {
    entry.pattern = entry.pattern.substr(1, entry.pattern.size() - 2);
  }
  for (const std::string_view field : std::span(fields).subspan(1)) {
    if (field == "*" || to_lower(field) == "auto") continue;
    RANKD_TRY(field.contains('=') ? read_attribute(field, entry)
                                  : set_once(entry.slots, field, field));
  }
  return entry;
}

// `seen` counts all names so far, including skipped ones, and bounds the work that a file can
// cause.
Result<> add(const Entry& entry, HostEntries& entries, size_t& seen) {
  if (entry.slots && entry.max_slots && *entry.max_slots < *entry.slots) {
    return fail("max_slots={} is below slots={}", *entry.max_slots, *entry.slots);
  }
  const std::optional<uint32_t> slots = entry.slots ? entry.slots : entry.max_slots;
  const bool is_pattern = entry.pattern.find_first_of("[]") != std::string_view::npos;
  const std::vector<std::string> names = is_pattern ? RANKD_TRY(expand_host_list(entry.pattern))
                                                    : std::vector{std::string(entry.pattern)};
  seen += names.size();
  if (seen > kMaxRanks || (is_pattern && seen > kMaxHosts))
    return fail("the list has more than {} entries", is_pattern ? kMaxHosts : kMaxRanks);
  for (const std::string& written : names) {
    std::string name = RANKD_TRY(parse_host_name(written));
    if (entry.excluded) {
      entries.excluded.push_back(std::move(name));
    } else if (slots != 0) {
      RANKD_TRY(entries.logins.add(name, entry.login));
      v1::Host& host = entries.hosts.emplace_back();
      host.set_name(std::move(name));
      host.set_slots(slots.value_or(0));
      host.set_max_slots(entry.max_slots.value_or(0));
    }
  }
  return {};
}

}  // namespace

Result<HostEntries> parse_host_file(const TextFile& file) {
  HostEntries entries;
  size_t seen = 0;
  RANKD_TRY(file.for_each_line([&](std::string_view line, size_t) -> Result<> {
    const std::string closed = close_up(line, "=:,");
    const std::vector<std::string_view> words = split_outside_brackets(closed, " \t");
    if (words.front().starts_with("rank") && words.size() > 1 && words.front().size() == 4) {
      return fail("this looks like a rankfile; pass it with --rankfile");
    }
    for (const std::string_view name : split_outside_brackets(words.front(), ",")) {
      Entry entry = RANKD_TRY(read_name(name));
      for (const std::string_view word : std::span(words).subspan(1))
        RANKD_TRY(read_attribute(word, entry));
      RANKD_TRY(add(entry, entries, seen));
    }
    return {};
  }));
  if (entries.hosts.empty() && entries.excluded.empty())
    return fail("{}: it names no host that has a slot", file.name());
  return entries;
}

Result<HostEntries> parse_host_option(std::string_view text) {
  HostEntries entries;
  size_t seen = 0;
  const std::string closed = close_up(trim(text), ":");
  const bool excludes_all = closed.starts_with('^') || closed.starts_with("!^");
  for (const std::string_view word : split_outside_brackets(closed, ", \t\r\n")) {
    Entry entry = RANKD_TRY(read_name(word));
    entry.excluded = entry.excluded || excludes_all;
    RANKD_TRY(add(entry, entries, seen));
  }
  if (entries.hosts.empty() && entries.excluded.empty())
    return fail("it names no host that has a slot");
  return entries;
}

}  // namespace rankd
