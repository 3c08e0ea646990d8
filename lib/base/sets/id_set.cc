#include "lib/base/sets/id_set.h"

#include <algorithm>

#include "lib/base/core/text.h"

namespace rankd {

Result<std::vector<IdRange>> parse_id_ranges(std::string_view text) {
  std::vector<IdRange> ranges;
  if (trim(text).empty()) return ranges;
  for (const std::string_view piece : split(text, ',')) {
    const size_t dash = piece.find('-');
    const auto first = parse_number<uint32_t>(trim(piece.substr(0, dash)));
    const auto last = dash == std::string_view::npos
                          ? first
                          : parse_number<uint32_t>(trim(piece.substr(dash + 1)));
    if (!first || !last) return fail("\"{}\" is not a number or a range such as 0-3", trim(piece));
    if (*last < *first) return fail("the range \"{}\" runs backward", trim(piece));
    ranges.push_back({*first, *last});
  }
  return ranges;
}

size_t RangeSet::size() const {
  size_t count = 0;
  for (const IdRange& range : ranges_) count += size_t{range.last} - range.first + 1;
  return count;
}

std::string RangeSet::to_string() const {
  std::string text;
  for (const IdRange& range : ranges_) {
    if (!text.empty()) text += ',';
    text += std::to_string(range.first);
    if (range.last != range.first) text.append("-").append(std::to_string(range.last));
  }
  return text;
}

void RangeSet::add(IdRange range) {
  const auto apart = [](const IdRange& low, const IdRange& high) {
    return uint64_t{low.last} + 1 < high.first;
  };
  if (ranges_.empty() || apart(ranges_.back(), range)) {
    ranges_.push_back(range);
  } else if (range.first >= ranges_.back().first) {
    ranges_.back().last = std::max(ranges_.back().last, range.last);
  } else {
    const auto [begin, end] = std::equal_range(ranges_.begin(), ranges_.end(), range, apart);
    if (begin != end) {
      range = {std::min(range.first, begin->first), std::max(range.last, (end - 1)->last)};
    }
    ranges_.insert(ranges_.erase(begin, end), range);
  }
}

void RangeSet::add_all(std::vector<IdRange> ranges) {
  std::ranges::sort(ranges);
  // Merge first and then add in ascending order, so that each range is appended. Inserting in the
  // middle would move all later ranges.
  const auto theirs = ranges.insert(ranges.end(), ranges_.begin(), ranges_.end());
  std::ranges::inplace_merge(ranges, theirs);
  ranges_.clear();
  for (const IdRange& range : ranges) add(range);
}

bool RangeSet::has(uint32_t number) const {
  const auto range = std::ranges::lower_bound(ranges_, number, {}, &IdRange::last);
  return range != ranges_.end() && range->first <= number;
}

bool RangeSet::erase_number(uint32_t number) {
  const auto range = std::ranges::lower_bound(ranges_, number, {}, &IdRange::last);
  if (range == ranges_.end() || range->first > number) return false;
  if (range->first == range->last) {
    ranges_.erase(range);
  } else if (number == range->first) {
    ++range->first;
  } else if (const uint32_t last = std::exchange(range->last, number - 1); number < last) {
    ranges_.insert(range + 1, {number + 1, last});
  }
  return true;
}

void RangeSet::keep_only(const RangeSet& other) {
  std::vector<IdRange> kept;
  auto mine = ranges_.begin();
  auto theirs = other.ranges_.begin();
  while (mine != ranges_.end() && theirs != other.ranges_.end()) {
    const IdRange both{std::max(mine->first, theirs->first), std::min(mine->last, theirs->last)};
    if (both.first <= both.last) kept.push_back(both);
    if (mine->last < theirs->last) {
      ++mine;
    } else {
      ++theirs;
    }
  }
  ranges_ = std::move(kept);
}

void RangeSet::remove(const RangeSet& other) {
  RangeSet gaps;
  uint64_t next = 0;
  for (const IdRange& range : other.ranges_) {
    if (range.first > next) gaps.ranges_.push_back({static_cast<uint32_t>(next), range.first - 1});
    next = uint64_t{range.last} + 1;
  }
  if (next <= UINT32_MAX) gaps.ranges_.push_back({static_cast<uint32_t>(next), UINT32_MAX});
  keep_only(gaps);
}

}  // namespace rankd
