#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "lib/base/sets/id_set.h"

namespace rankd {

// Draws what has run on some lanes over time, as inline SVG. A few bars are drawn one by one. Of
// more bars than the eye can tell apart, it draws how busy the lanes were in each slice of time, so
// neither its memory nor the drawing grows with the number of bars.
class LaneChart {
 public:
  // In the order in which a slice stacks them, from the bottom.
  enum class Style : uint8_t { kFine, kEarlier, kStopped, kRetried, kFailed };

  struct Host {
    std::string name;
    // A short name for each of its lanes. There is at least one.
    std::vector<std::string> lanes;
  };

  struct Bar {
    // The lanes of all hosts are numbered in one sequence.
    IdRange lanes;
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    Style style = Style::kFine;
    // What svg() passes to `caption_of`.
    size_t subject = 0;
  };

  // Plain text. The label is written on a bar that has room, and the title is its tooltip.
  struct Caption {
    std::string label;
    std::string title;
  };

  // The axis runs from 0 to `length_ns`. `hosts` must not be empty.
  LaneChart(std::vector<Host> hosts, int64_t length_ns);

  void add(const Bar& bar);
  bool draws_each_bar() const;
  std::string svg(const std::function<Caption(size_t)>& caption_of) const;

  // The CSS class that gives the style its colour.
  static const char* class_of(Style style);

 private:
  // Consecutive lanes that share a strip of slices: some of one host's, or those of whole hosts.
  struct Row {
    IdRange lanes;
    std::string label;
  };

  void make_rows();
  double x(int64_t time_ns) const;
  double lane_height() const;
  double row_height() const;
  std::string label_lanes() const;
  std::string draw_bar(const Bar& bar, const Caption& caption) const;
  std::string draw_slices(size_t row) const;

  std::vector<Host> hosts_;
  uint32_t lane_count_ = 0;
  int64_t length_ns_;
  std::vector<Row> rows_;
  // By row, slice and style: the lanes that were busy, on average over the slice.
  std::vector<double> busy_;
  // The first bars, and one more than can be drawn if there are too many.
  std::vector<Bar> bars_;
};

}  // namespace rankd
