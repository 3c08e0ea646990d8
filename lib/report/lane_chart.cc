#include "lib/report/lane_chart.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "lib/base/core/text.h"
#include "lib/report/html_charts.h"
#include "lib/report/html_report.h"
#include "lib/report/last_words.h"
#include "lib/report/usage_text.h"

namespace rankd {
namespace {

constexpr auto kLaneStyles = std::to_array({"fine", "earlier", "stopped", "retried", "failed"});
constexpr size_t kMostSingleBars = 1500;
constexpr size_t kMostRows = 40;
constexpr int kSlices = 200;

// Sizes in the drawing's units, which are about pixels.
constexpr double kLanesLeft = 150;
constexpr double kSliceWidth = 4;
constexpr double kLanesWidth = kSlices * kSliceWidth;
constexpr double kLanesHeight = 640;
constexpr double kTallestLane = 22;
constexpr double kTallestRow = 48;
constexpr double kThinnestBar = 2;
constexpr double kLineHeight = 13;
constexpr double kLetterWidth = 7;
constexpr size_t kLongestHostLabel = 15;

size_t count_lanes(IdRange lanes) { return size_t{lanes.last} - lanes.first + 1; }

// Hosts' long names differ at the end of the part before the domain.
std::string label_host(std::string_view name) {
  if (name.size() > kLongestHostLabel) name = name.substr(0, name.find('.'));
  if (name.size() <= kLongestHostLabel) return std::string(name);
  return fmt::format("...{}", name.substr(name.size() - kLongestHostLabel + 2));
}

std::string label_hosts(std::span<const LaneChart::Host> hosts) {
  std::string first = label_host(hosts.front().name);
  if (hosts.size() == 1) return first;
  const std::string last = label_host(hosts.back().name);
  if (first.size() + last.size() <= kLongestHostLabel + 2) return first + " to " + last;
  return fmt::format("{} +{}", first, hosts.size() - 1);
}

std::string draw_label(double x, double middle, std::string_view text) {
  return fmt::format(R"(<text x="{:.0f}" y="{:.1f}" text-anchor="end">{}</text>)", x, middle + 4,
                     html_text(text));
}

}  // namespace

LaneChart::LaneChart(std::vector<Host> hosts, int64_t length_ns)
    : hosts_(std::move(hosts)), length_ns_(std::max<int64_t>(length_ns, 1)) {
  for (const Host& host : hosts_) lane_count_ += host.lanes.size();
  make_rows();
  busy_.resize(rows_.size() * kSlices * kLaneStyles.size());
}

const char* LaneChart::class_of(Style style) { return kLaneStyles[static_cast<size_t>(style)]; }

void LaneChart::make_rows() {
  const size_t hosts_per_row = (hosts_.size() + kMostRows - 1) / kMostRows;
  const size_t rows_per_host = std::max<size_t>(kMostRows / hosts_.size(), 1);
  uint32_t next = 0;
  const auto add_row = [&](size_t lanes, std::string label) {
    rows_.push_back({{next, static_cast<uint32_t>(next + lanes - 1)}, std::move(label)});
    next += lanes;
  };
  for (size_t first = 0; first < hosts_.size(); first += hosts_per_row) {
    const Host& host = hosts_[first];
    if (rows_per_host == 1) {
      const size_t count = std::min(hosts_per_row, hosts_.size() - first);
      size_t lanes = 0;
      for (size_t at = first; at < first + count; ++at) lanes += hosts_[at].lanes.size();
      add_row(lanes, label_hosts(std::span(hosts_).subspan(first, count)));
      continue;
    }
    const size_t step = (host.lanes.size() + rows_per_host - 1) / rows_per_host;
    for (size_t lane = 0; lane < host.lanes.size(); lane += step) {
      const size_t count = std::min(step, host.lanes.size() - lane);
      add_row(count, fmt::format("{}: {}{}", label_host(host.name), host.lanes[lane],
                                 count > 1 ? "-" + host.lanes[lane + count - 1] : ""));
    }
  }
}

double LaneChart::x(int64_t time_ns) const {
  return kLanesWidth *
         std::clamp(static_cast<double>(time_ns) / static_cast<double>(length_ns_), 0.0, 1.0);
}

double LaneChart::lane_height() const { return std::min(kTallestLane, kLanesHeight / lane_count_); }

double LaneChart::row_height() const {
  return std::min(kTallestRow, std::floor(kLanesHeight / static_cast<double>(rows_.size())));
}

void LaneChart::add(const Bar& bar) {
  if (bars_.size() <= kMostSingleBars) bars_.push_back(bar);
  // A bar of no length must leave a trace too.
  constexpr double kShortest = 1e-6;
  const double start = std::min(x(bar.start_ns) / kSliceWidth, kSlices - kShortest);
  const double end = std::max(x(bar.end_ns) / kSliceWidth, start + kShortest);
  auto row = std::ranges::lower_bound(rows_, bar.lanes.first, {},
                                      [](const Row& one) { return one.lanes.last; });
  for (; row != rows_.end() && row->lanes.first <= bar.lanes.last; ++row) {
    const auto lanes = static_cast<double>(count_lanes(
        {std::max(row->lanes.first, bar.lanes.first), std::min(row->lanes.last, bar.lanes.last)}));
    for (auto slice = static_cast<int>(start); slice < end && slice < kSlices; ++slice) {
      const size_t cell = (row - rows_.begin()) * kSlices + slice;
      busy_[cell * kLaneStyles.size() + static_cast<size_t>(bar.style)] +=
          lanes * (std::min<double>(end, slice + 1) - std::max<double>(start, slice));
    }
  }
}

bool LaneChart::draws_each_bar() const {
  return bars_.size() <= kMostSingleBars && std::ranges::all_of(bars_, [&](const Bar& bar) {
           return static_cast<double>(count_lanes(bar.lanes)) * lane_height() >= kThinnestBar;
         });
}

// Leaves out a label that would touch the one above it.
std::string LaneChart::label_lanes() const {
  std::string text;
  const double height = lane_height();
  double top = 0;
  double free_from = 0;
  for (const Host& host : hosts_) {
    for (size_t lane = 0; lane < host.lanes.size(); ++lane) {
      const double y = top + static_cast<double>(lane) * height;
      const double room = static_cast<double>(host.lanes.size() - lane) * height;
      if (y < free_from || (lane > 0 && room < kLineHeight)) continue;
      free_from = y + kLineHeight;
      text += draw_label(kLanesLeft - 6, y + std::max(height, kLineHeight / 2) / 2,
                         (lane == 0 ? label_host(host.name) + ": " : "") + host.lanes[lane]);
      if (lane == 0)
        text += fmt::format(R"(<path d="M0 {:.1f}H{}"/>)", y, kLanesLeft + kLanesWidth);
    }
    top += static_cast<double>(host.lanes.size()) * height;
  }
  return text;
}

std::string LaneChart::draw_bar(const Bar& bar, const Caption& caption) const {
  // Neighbours have a gap between them, where they are large enough to spare one.
  const auto inside = [](double size) { return std::max(size - std::min(1.0, size / 4), 1.0); };
  const double left = kLanesLeft + x(bar.start_ns);
  const double top = bar.lanes.first * lane_height();
  const double width = inside(x(bar.end_ns) - x(bar.start_ns));
  const double height = inside(static_cast<double>(count_lanes(bar.lanes)) * lane_height());
  std::string text = fmt::format(
      R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"><title>{}</title></rect>)",
      class_of(bar.style), left, top, width, height, html_text(caption.title));
  const auto letters = static_cast<size_t>(width / kLetterWidth);
  constexpr size_t kFewestLettersOfCutLabel = 8;
  const std::string label = printable(caption.label);
  if (height < kLineHeight - 2 || (label.size() > letters && letters < kFewestLettersOfCutLabel))
    return text;
  return text +
         fmt::format(R"(<text class="label" x="{:.1f}" y="{:.1f}">{}</text>)", left + 2,
                     top + height / 2 + 4,
                     html_text(label.size() > letters ? shortened(label, letters - 2) : label));
}

std::string LaneChart::draw_slices(size_t row) const {
  const auto full = static_cast<int>(row_height()) - 2;
  const double unit = full / static_cast<double>(count_lanes(rows_[row].lanes));
  // Each style's outline is the top of its part of the stack. The highest is painted first.
  std::array<std::string, kLaneStyles.size()> outlines;
  std::array<int, kLaneStyles.size()> last_top{};
  const auto bottom = static_cast<int>(static_cast<double>(row + 1) * row_height());
  for (int slice = 0; slice < kSlices; ++slice) {
    std::array<int, kLaneStyles.size()> parts{};
    for (size_t style = 0; style < parts.size(); ++style) {
      const double busy = busy_[(row * kSlices + slice) * parts.size() + style];
      // One failure among thousands of tasks must still be seen.
      const int least = style == static_cast<size_t>(Style::kFailed) ? std::max(full / 6, 2) : 1;
      if (busy > 0) parts[style] = std::max(static_cast<int>(std::lround(busy * unit)), least);
    }
    for (int sum = std::reduce(parts.begin(), parts.end()); sum > full; --sum)
      --*std::ranges::max_element(parts);
    int top = 0;
    for (size_t style = 0; style < parts.size(); ++style) {
      // Where the style has no part, its outline drops to the bottom.
      top += parts[style];
      const int own_top = parts[style] > 0 ? top : 0;
      if (own_top == std::exchange(last_top[style], own_top)) continue;
      outlines[style] += fmt::format("H{}V{}", kLanesLeft + slice * kSliceWidth, bottom - own_top);
    }
  }
  std::string text;
  for (size_t style = outlines.size(); style-- > 0;) {
    if (outlines[style].empty()) continue;
    text += fmt::format(R"(<path class="{}" d="M{} {}{}H{}V{}z"/>)", kLaneStyles[style], kLanesLeft,
                        bottom, outlines[style], kLanesLeft + kLanesWidth, bottom);
  }
  return text;
}

std::string LaneChart::svg(const std::function<Caption(size_t)>& caption_of) const {
  std::string shapes;
  double height = 0;
  if (draws_each_bar()) {
    height = lane_count_ * lane_height();
    shapes = label_lanes();
    // A short failure must not vanish under its neighbour.
    std::vector<Bar> bars = bars_;
    std::ranges::stable_sort(bars, {}, &Bar::style);
    for (const Bar& bar : bars) shapes += draw_bar(bar, caption_of(bar.subject));
  } else {
    for (size_t row = 0; row < rows_.size(); ++row, height += row_height()) {
      shapes += draw_label(kLanesLeft - 6, height + row_height() / 2, rows_[row].label);
      shapes += draw_slices(row);
    }
  }
  const Axis axis{.left = kLanesLeft,
                  .length = kLanesWidth,
                  .largest = static_cast<double>(length_ns_),
                  .name = [](double value) { return name_duration(static_cast<int64_t>(value)); }};
  return draw_plot(axis, height, shapes);
}

}  // namespace rankd
