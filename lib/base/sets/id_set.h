// Sets of numbers, kept and written as ranges: "0-9,110".
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/base/core/ids.h"
#include "lib/base/core/result.h"

namespace rankd {

// A range of numbers that includes both `first` and `last`.
struct IdRange {
  uint32_t first = 0;
  uint32_t last = 0;
  auto operator<=>(const IdRange&) const = default;
};

// The ranges of a list such as "7,0-3", in the order written. "" has none.
Result<std::vector<IdRange>> parse_id_ranges(std::string_view text);

// The untyped part of IdSet. Its ranges ascend, and neither overlap nor touch.
class RangeSet {
 public:
  bool empty() const { return ranges_.empty(); }
  size_t size() const;
  const std::vector<IdRange>& ranges() const { return ranges_; }
  std::string to_string() const;
  auto operator<=>(const RangeSet&) const = default;

 protected:
  void add(IdRange range);
  void add_all(std::vector<IdRange> ranges);
  bool has(uint32_t number) const;
  bool erase_number(uint32_t number);
  void keep_only(const RangeSet& other);
  void remove(const RangeSet& other);

 private:
  std::vector<IdRange> ranges_;
};

template <typename Member>
class IdSet : public RangeSet {
 public:
  class Iterator {
   public:
    using value_type = Member;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    explicit Iterator(const IdRange* range) : range_(range) {}
    Member operator*() const { return Member(range_->first + offset_); }
    Iterator& operator++() {
      if (range_->first + offset_++ == range_->last) *this = Iterator(range_ + 1);
      return *this;
    }
    Iterator operator++(int) { return std::exchange(*this, ++Iterator(*this)); }
    bool operator==(const Iterator&) const = default;

   private:
    const IdRange* range_ = nullptr;
    uint32_t offset_ = 0;
  };

  static Result<IdSet> parse(std::string_view text) {
    IdSet set;
    set.add_all(RANKD_TRY(parse_id_ranges(text)));
    return set;
  }

  // Takes constant time when members come in ascending order.
  void insert(Member member) { insert(member, member); }
  void insert(Member first, Member last) { add({first.value, last.value}); }
  // Removes the member, and returns whether it was in the set.
  bool erase(Member member) { return erase_number(member.value); }

  bool contains(Member member) const { return has(member.value); }
  bool includes(const IdSet& other) const { return (other - *this).empty(); }
  bool intersects(const IdSet& other) const { return !(*this & other).empty(); }
  // The lowest and the highest member. The set must not be empty.
  Member front() const { return Member(ranges().front().first); }
  Member back() const { return Member(ranges().back().last); }

  Iterator begin() const { return Iterator(ranges().data()); }
  Iterator end() const { return Iterator(ranges().data() + ranges().size()); }

  IdSet& operator|=(const IdSet& other) {
    add_all(other.ranges());
    return *this;
  }
  IdSet& operator&=(const IdSet& other) {
    keep_only(other);
    return *this;
  }
  IdSet& operator-=(const IdSet& other) {
    remove(other);
    return *this;
  }
  friend IdSet operator|(IdSet left, const IdSet& right) { return std::move(left |= right); }
  friend IdSet operator&(IdSet left, const IdSet& right) { return std::move(left &= right); }
  friend IdSet operator-(IdSet left, const IdSet& right) { return std::move(left -= right); }
};

using RankSet = IdSet<Rank>;
using CpuSet = IdSet<OsCpu>;
using NumaSet = IdSet<NumaNode>;
using GpuSet = IdSet<Gpu>;

}  // namespace rankd
