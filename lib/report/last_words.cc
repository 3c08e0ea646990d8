#include "lib/report/last_words.h"

#include <fmt/ranges.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <ranges>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

constexpr size_t kMostLinesQuoted = 12;
constexpr size_t kLongestQuotedLine = 400;
constexpr size_t kLongestGroupedLine = 120;
constexpr size_t kMostGroups = 4;

// Of a line that a progress bar has redrawn, only the last state counts.
std::vector<std::string_view> last_lines(const JobRecord::LastWords& words, size_t most) {
  std::vector<std::string_view> lines;
  for (std::string_view line :
       split(words.exception.empty() ? words.stderr_tail : words.exception, '\n')) {
    while (line.ends_with('\r')) line.remove_suffix(1);
    line.remove_prefix(line.rfind('\r') + 1);
    if (!trim(line).empty()) lines.push_back(line);
  }
  lines.erase(lines.begin(), lines.end() - static_cast<ptrdiff_t>(std::min(lines.size(), most)));
  return lines;
}

std::string group_others(const JobRecord& job, const JobRecord::LastWords& quoted) {
  struct Group {
    RankSet ranks;
    // The line itself if all ranks have written the same, and otherwise its masked form.
    std::string text;
  };
  std::map<std::string, Group> by_mask;
  for (const auto& [who, words] : job.last_words()) {
    const std::vector<std::string_view> lines = last_lines(words, 1);
    if (&words == &quoted || who.first != job.id() || lines.empty()) continue;
    const std::string_view line = trim(lines.front());
    const std::string masked = mask_numbers(line);
    Group& group = by_mask[masked];
    group.text = group.ranks.empty() || group.text == line ? line : masked;
    group.ranks.insert(who.second);
  }
  std::vector<Group> groups;
  std::ranges::move(by_mask | std::views::values, std::back_inserter(groups));
  // A rank that says something else than the many is the likelier culprit, so it must be shown.
  std::ranges::sort(groups, {}, [](const Group& group) {
    return std::pair(group.ranks.size(), group.ranks.front());
  });
  const size_t left_out = groups.size() - std::min(groups.size(), kMostGroups);
  if (left_out > 0) groups.erase(groups.begin() + kMostGroups - 1, groups.end() - 1);
  std::ranges::sort(groups, {}, [](const Group& group) { return group.ranks.front(); });
  std::vector<std::string> parts;
  parts.reserve(groups.size() + 1);
  for (const Group& group : groups) {
    parts.push_back(
        fmt::format("{}: {}", name_ranks(group.ranks), shortened(group.text, kLongestGroupedLine)));
  }
  if (left_out > 0) parts.push_back("and " + counted(left_out, "other message"));
  return fmt::to_string(fmt::join(parts, "; "));
}

// Collects a JSON document's strings, each under the nearest key. RapidJSON fixes the methods'
// names. NOLINTBEGIN(readability-identifier-naming,bugprone-derived-method-shadowing-base-method)
struct TextsByKey : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TextsByKey> {
  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    key.assign(text, size);
    return true;
  }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    texts[key].assign(text, size);
    return true;
  }

  std::string key;
  std::map<std::string, std::string> texts;
};
// NOLINTEND(readability-identifier-naming,bugprone-derived-method-shadowing-base-method)

}  // namespace

std::string read_torch_exception(std::string_view error_file) {
  TextsByKey found;
  rapidjson::MemoryStream input(error_file.data(), error_file.size());
  if (rapidjson::Reader().Parse<rapidjson::kParseIterativeFlag>(input, found).IsError()) return {};
  return found.texts[found.texts.contains("py_callstack") ? "py_callstack" : "message"];
}

std::string shortened(std::string_view text, size_t most) {
  if (text.size() <= most) return std::string(text);
  // The later bytes of a UTF-8 character, which are three at most, start with the bits 10.
  for (int step = 0; step < 3 && most > 0 && (text[most] & 0xC0) == 0x80; ++step) --most;
  return fmt::format("{}...", text.substr(0, most));
}

std::string escape_lines(std::string_view text) {
  return fmt::to_string(fmt::join(split(text, '\n') | std::views::transform(printable), "\n"));
}

std::string mask_numbers(std::string_view line) {
  std::string masked;
  const auto is_digit = [](unsigned char c) { return std::isdigit(c) != 0; };
  while (!line.empty()) {
    const bool is_hex = line.starts_with("0x");
    if (!is_digit(line.front())) {
      masked += line.front();
      line.remove_prefix(1);
      continue;
    }
    const size_t end = line.find_first_not_of(is_hex ? "x0123456789abcdefABCDEF" : "0123456789");
    line.remove_prefix(std::min(end, line.size()));
    // An IP address with its port, or a time, is one number.
    if (masked.ends_with("N.") || masked.ends_with("N:")) {
      masked.pop_back();
    } else {
      masked += 'N';
    }
  }
  return masked;
}

v1::RankStatus find_quoted_rank(const JobRecord& job) {
  if (job.result() && job.result()->has_cause()) return job.result()->cause();
  v1::RankStatus rank;
  if (job.last_words().empty()) return rank;
  const auto [its_job, lowest] = job.last_words().begin()->first;
  rank.set_rank(lowest.value);
  if (its_job != job.id()) rank.set_spawned_job(its_job.value);
  return rank;
}

std::string last_line_of(const JobRecord& job) {
  const JobRecord::LastWords* words = job.last_words_of(find_quoted_rank(job));
  if (words == nullptr) return {};
  const std::vector<std::string_view> lines = last_lines(*words, 1);
  return lines.empty() ? "" : shortened(trim(lines.front()), kLongestGroupedLine);
}

std::string describe_last_words(const JobRecord& job, ShownLast shown, std::string_view program) {
  if (!job.result() || job.result()->exit_code() == 0 || job.last_words().empty()) return {};
  const v1::RankStatus rank = find_quoted_rank(job);
  const JobRecord::LastWords nothing;
  const JobRecord::LastWords* found = job.last_words_of(rank);
  const JobRecord::LastWords& words = found != nullptr ? *found : nothing;

  const std::string others = group_others(job, words);
  std::string text = others.empty() ? "" : message_line(program, others);
  const std::vector<std::string_view> lines = last_lines(words, kMostLinesQuoted);
  if (lines.empty()) return text;
  size_t quoted_bytes = 0;
  for (const std::string_view line : lines) quoted_bytes += line.size();
  const bool was_just_shown =
      shown.rank == Rank(rank.rank()) && rank.spawned_job() == 0 && shown.bytes >= quoted_bytes;
  const bool ends_alike =
      words.exception.empty() || trim(words.stderr_tail).ends_with(trim(lines.back()));
  if (was_just_shown && ends_alike && text.empty()) return text;
  text += message_line(program, fmt::format("rank {}'s {}:", rank.rank(),
                                            words.exception.empty() ? "last words" : "exception"));
  for (const std::string_view line : lines)
    text += fmt::format("  {}\n", printable(shortened(line, kLongestQuotedLine)));
  return text;
}

}  // namespace rankd
