#include "lib/model/formats/rankfile.h"

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/base/sets/size_limits.h"
#include "lib/model/formats/words.h"

namespace rankd {
namespace {

struct Line {
  uint32_t rank = 0;
  size_t number = 0;
  // The index of this line's place, in the order of the file.
  size_t position = 0;
};

// "0,2-3", "*", "1:0-2", "0:*", "0-1:*", or with Open MPI's letters "S1:C0-2" and "S1".
Result<> read_cores(std::string_view text, v1::RankPlace& place) {
  const bool names_package = text.starts_with('s');
  text.remove_prefix(names_package ? 1 : 0);
  const std::vector<std::string_view> fields = split(text, ':');
  if (fields.size() > 2) return fail("\"{:.80}\" is not CORES or PACKAGE:CORES", text);
  const bool has_package = names_package || fields.size() == 2;
  std::string_view cores = names_package && fields.size() == 1 ? "*" : fields.back();
  cores.remove_prefix(cores.starts_with('c') ? 1 : 0);
  const std::string list = cores == "*" ? "" : RANKD_TRY(parse_number_list(cores));
  if (!has_package) {
    place.add_cores()->set_cores(list);
    return {};
  }
  constexpr size_t kMaxPackages = 256;
  for (const uint32_t package : RANKD_TRY(expand_number_list(fields.front()))) {
    if (std::cmp_greater_equal(place.cores_size(), kMaxPackages))
      return fail("a rank may name at most {} packages", kMaxPackages);
    v1::LogicalCores& added = *place.add_cores();
    added.set_package(package);
    added.set_cores(list);
  }
  return {};
}

// "0:0-1,1:0-1" joins packages with a comma, as Open MPI 4's own manual does.
std::vector<std::string> split_groups(std::string_view list) {
  std::vector<std::string> groups;
  for (const std::string_view group : split(list, ';')) {
    groups.emplace_back();
    for (const std::string_view piece : split(group, ',')) {
      if (piece.contains(':') && groups.back().contains(':')) groups.emplace_back();
      if (!groups.back().empty() || piece.empty()) groups.back() += ',';
      groups.back() += piece;
    }
  }
  return groups;
}

Result<uint32_t> read_line(std::string_view line, SlotNumbers numbers, v1::RankPlace& place,
                           Logins& logins) {
  const std::string closed = close_up(line, "=,:;");
  const std::vector<std::string_view> words = split_words(closed);
  if (words.size() < 3 || to_lower(words[0]) != "rank" || !words[1].contains('=')) {
    return fail("\"{:.80}\" is not of the form \"rank N=HOST slot=LIST\"", line);
  }
  const size_t equals = words[1].find('=');
  const uint32_t rank = RANKD_TRY(parse_count(words[1].substr(0, equals), 0, kMaxRanks - 1));
  place.set_host(RANKD_TRY(logins.parse_host(words[1].substr(equals + 1))));

  const std::string rest = to_lower(std::string_view(words[2].begin(), words.back().end()));
  if (!rest.starts_with("slot=") && !rest.starts_with("slots="))
    return fail("\"{:.80}\" is not slot=LIST", words[2]);
  const std::string list = close_up(rest.substr(rest.find('=') + 1), "-");
  if (list.empty()) return fail("slot= has no cores");
  if (numbers == SlotNumbers::kOsCpus && !list.contains(':')) {
    place.set_cpus(RANKD_TRY(parse_number_list(list)));
  } else {
    for (const std::string& group : split_groups(list)) RANKD_TRY(read_cores(group, place));
  }
  return rank;
}

}  // namespace

Result<Rankfile> parse_rankfile(const TextFile& file, SlotNumbers numbers, uint32_t needed) {
  Rankfile parsed;
  std::vector<Line> lines;
  std::vector<v1::RankPlace> written;
  RANKD_TRY(file.for_each_line([&](std::string_view line, size_t number) -> Result<> {
    const uint32_t rank =
        RANKD_TRY(read_line(line, numbers, written.emplace_back(), parsed.logins));
    lines.push_back({rank, number, lines.size()});
    return {};
  }));
  if (lines.empty()) return fail("{}: it places no rank", file.name());
  std::ranges::stable_sort(lines, {}, &Line::rank);
  if (const auto first = std::ranges::adjacent_find(lines, {}, &Line::rank); first != lines.end()) {
    return fail("{}:{}: rank {} is already placed on line {}", file.name(), first[1].number,
                first->rank, first->number);
  }
  for (uint32_t rank = 0; rank < (needed != 0 ? needed : lines.back().rank + 1); ++rank) {
    if (rank == lines.size() || lines[rank].rank != rank)
      return fail("{}: rank {} has no line", file.name(), rank);
    parsed.places.push_back(std::move(written[lines[rank].position]));
  }
  return parsed;
}

}  // namespace rankd
