#include "lib/model/formats/words.h"

#include <algorithm>
#include <array>

#include "lib/base/core/text.h"
#include "lib/base/sets/id_set.h"
#include "lib/base/sets/size_limits.h"

namespace rankd {
namespace {

// The words for each level. The first word of each entry is Open MPI's.
constexpr auto kWordsOfLevels = std::to_array<std::pair<v1::Level, std::string_view>>({
    {v1::LEVEL_NODE, "node board machine"},
    {v1::LEVEL_PACKAGE, "package packages socket sockets sock skt"},
    {v1::LEVEL_DIE, "die"},
    {v1::LEVEL_NUMA, "numa numanode"},
    {v1::LEVEL_L3_CACHE, "l3cache l3 l3u l3ucache l3dcache cache3 cache"},
    {v1::LEVEL_L2_CACHE, "l2cache l2 l2u l2ucache l2dcache cache2"},
    {v1::LEVEL_L1_CACHE, "l1cache l1 l1d l1ucache l1dcache cache1"},
    {v1::LEVEL_CORE, "core cores"},
    {v1::LEVEL_HARDWARE_THREAD, "hwthread hwthreads hwt thread threads pu"},
});

bool is_one_of(std::string_view word, std::string_view choices) {
  const std::vector<std::string_view> words = split_words(choices);
  return std::ranges::find(words, word) != words.end();
}

bool is_blank(char c) { return c == ' ' || c == '\t'; }

}  // namespace

Result<uint32_t> parse_count(std::string_view text, uint32_t least, uint32_t most,
                             std::string_view written) {
  text = trim(text);
  if (written.empty()) written = text;
  if (text.empty() || text.find_first_not_of("0123456789") != std::string_view::npos) {
    return fail(
        "\"{:.80}\" is not a {}", written,
        text.starts_with('-') || text.contains('.') ? "whole number of 0 or more" : "number");
  }
  const auto count = parse_number<uint32_t>(text);
  if (!count || *count > most) return fail("\"{:.80}\" is above the limit of {}", written, most);
  if (*count < least) return fail("\"{:.80}\" must be {} or more", written, least);
  return *count;
}

Result<bool> parse_switch(std::string_view text) {
  const std::string word = to_lower(trim(text));
  if (is_one_of(word, "1 yes y on true t enable enabled")) return true;
  if (is_one_of(word, "0 no n off false f disable disabled")) return false;
  return fail("\"{:.80}\" is neither on nor off", text);
}

std::string close_up(std::string_view text, std::string_view separators) {
  std::string closed;
  bool after_separator = false;
  for (const char c : text) {
    if (is_blank(c) && after_separator) continue;
    after_separator = separators.contains(c);
    while (after_separator && !closed.empty() && is_blank(closed.back())) closed.pop_back();
    closed += c;
  }
  return closed;
}

Result<std::string> parse_number_list(std::string_view text) {
  std::string list = close_up(trim(text), ",-");
  if (list.empty()) return fail("a list of numbers is empty");
  for (const IdRange range : RANKD_TRY(parse_id_ranges(list))) {
    if (range.last > kMaxHardwareNumber)
      return fail("{} is above the limit of {}", range.last, kMaxHardwareNumber);
  }
  return list;
}

Result<std::vector<uint32_t>> expand_number_list(std::string_view text) {
  std::vector<uint32_t> numbers;
  for (const IdRange range : RANKD_TRY(parse_id_ranges(RANKD_TRY(parse_number_list(text))))) {
    for (uint32_t number = range.first; number <= range.last; ++number) numbers.push_back(number);
    if (numbers.size() > kMaxHardwareNumber)
      return fail("the list has more than {} entries", kMaxHardwareNumber);
  }
  return numbers;
}

Result<CpuSet> parse_cpu_mask(std::string_view written) {
  std::string_view digits = trim(written);
  digits.remove_prefix(digits.starts_with("0x") ? 2 : 0);
  if (digits.size() * 4 > kMaxHardwareNumber)
    return fail("a mask has more than {} bits", kMaxHardwareNumber);
  CpuSet cpus;
  for (uint32_t place = 0; place < digits.size(); ++place) {
    const auto digit = parse_number<uint32_t>(digits.substr(digits.size() - 1 - place, 1), 16);
    if (!digit) return fail("\"{:.80}\" is not a mask in hexadecimal", written);
    for (uint32_t bit = 0; bit < 4; ++bit) {
      if ((*digit >> bit & 1) != 0) cpus.insert(OsCpu(place * 4 + bit));
    }
  }
  if (cpus.empty()) return fail("the mask \"{:.80}\" has no CPU", written);
  return cpus;
}

Result<std::string> parse_host_name(std::string_view name) {
  constexpr size_t kLongest = 255;
  if (name.starts_with('+')) {
    if (to_lower(name).starts_with("+n") && parse_number<uint32_t>(name.substr(2)))
      return to_lower(name);
    return fail("\"{:.80}\" is not a relative host such as +n0", name);
  }
  const auto is_name_character = [](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
           std::string_view("-_.:%").contains(c);
  };
  // A leading dash would be an option to ssh.
  if (name.empty() || name.size() > kLongest || name.starts_with('-') ||
      !std::ranges::all_of(name, is_name_character)) {
    return fail("\"{:.80}\" is not a host name", name);
  }
  return std::string(name);
}

v1::Level level_named(std::string_view word) {
  for (const auto& [level, names] : kWordsOfLevels) {
    if (is_one_of(word, names)) return level;
  }
  return v1::LEVEL_UNSPECIFIED;
}

std::string_view name_of_level(v1::Level wanted) {
  for (const auto& [level, names] : kWordsOfLevels) {
    if (level == wanted) return names.substr(0, names.find(' '));
  }
  return "default";
}

}  // namespace rankd
