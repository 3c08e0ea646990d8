#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/model/formats/text_file.h"

namespace rankd {

// A sweep's items, one for each task, in order. They are the lines of a file, or numbers.
class Items {
 public:
  static constexpr uint32_t kMostItems = 10'000'000;
  static constexpr size_t kLongestItem = 64 << 10;

  // Makes an item of each non-blank line, without the white space around it. "#" is not special.
  static Result<Items> of_lines(const TextFile& file);
  // Parses a list such as "1-100,200-300:10,7". A range with leading zeros, such as "008-010",
  // keeps its width.
  static Result<Items> of_array(std::string_view text);

  uint32_t size() const { return size_; }
  std::string operator[](uint32_t task) const;
  // Like operator[], but an array's number has no leading zeros.
  std::string unpadded(uint32_t task) const;

 private:
  struct Run {
    uint32_t first_task = 0;
    uint64_t first = 0;
    uint64_t step = 1;
    size_t width = 0;
  };

  const Run& run_of(uint32_t task) const;

  uint32_t size_ = 0;
  std::vector<Run> runs_;
  // The lines are concatenated in `text_`, and `ends_` has the end of each.
  std::string text_;
  std::vector<uint32_t> ends_;
};

}  // namespace rankd
