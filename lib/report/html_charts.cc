#include "lib/report/html_charts.h"

#include <algorithm>
#include <functional>

#include "lib/report/usage_text.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

constexpr uint32_t kMostBars = 100;
constexpr double kLabelWidth = 100;
constexpr double kRightMargin = 30;
constexpr double kAxisHeight = 22;
constexpr double kTallestPlot = 300;
constexpr double kTallestBar = 18;

// A row for each rank, or for each run of consecutive ranks, over one horizontal axis from 0.
class BarChart {
 public:
  using Namer = std::function<std::string(double)>;

  BarChart(uint32_t ranks, double width, double largest, Namer name)
      : ranks_(ranks),
        per_row_((ranks + kMostBars - 1) / kMostBars),
        row_height_(std::min(kTallestBar, kTallestPlot / rows())),
        width_(width),
        largest_(std::max(largest, 1.0)),
        name_(std::move(name)) {}

  uint32_t rows() const { return (ranks_ + per_row_ - 1) / per_row_; }
  uint32_t row_of(uint32_t rank) const { return rank / per_row_; }
  RankSet ranks_in(uint32_t row) const {
    RankSet ranks;
    ranks.insert(Rank(row * per_row_), Rank(std::min((row + 1) * per_row_, ranks_) - 1));
    return ranks;
  }

  // Draws a bar that is solid over the span that all ranks of the row cover, and pale where only
  // some do.
  void add_bar(uint32_t row, std::pair<double, double> some, std::pair<double, double> all,
               std::string_view style) {
    const auto rectangle = [&](std::pair<double, double> span, std::string_view more) {
      return fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"{}/>)",
                         x(span.first), row * row_height_,
                         std::max(x(span.second) - x(span.first), 1.0), row_height_ * 0.85, more);
    };
    shapes_ += fmt::format(R"(<g class="{}"><title>{}: {}</title>{}{}</g>)", style,
                           name_ranks(ranks_in(row)), name_(some.second),
                           rectangle(some, R"( opacity=".35")"),
                           all.first <= all.second ? rectangle(all, "") : "");
  }

  void add_mark(uint32_t row, double value, std::string_view label) {
    const double y = (row + 0.42) * row_height_;
    shapes_ +=
        fmt::format(R"(<circle class="mark" cx="{0:.1f}" cy="{1:.1f}" r="5"/>)"
                    R"(<text class="mark" x="{2:.1f}" y="{3:.1f}" text-anchor="{4}">{5}</text>)",
                    x(value), y, x(value) + (value > largest_ / 2 ? -9 : 9), y + 4,
                    value > largest_ / 2 ? "end" : "start", label);
  }

  std::string svg() const {
    std::string text;
    const auto step = static_cast<uint32_t>(14 / row_height_) + 1;
    for (uint32_t row = 0; row < rows(); row += step) {
      text += fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)", kLabelWidth - 6,
                          (row + 0.42) * row_height_ + 4, ranks_in(row).to_string());
    }
    return draw_plot({kLabelWidth, x(largest_) - kLabelWidth, largest_, name_},
                     rows() * row_height_, text + shapes_);
  }

 private:
  double x(double value) const {
    return kLabelWidth +
           std::clamp(value / largest_, 0.0, 1.0) * (width_ - kLabelWidth - kRightMargin);
  }

  uint32_t ranks_;
  uint32_t per_row_;
  double row_height_;
  double width_;
  double largest_;
  Namer name_;
  std::string shapes_;
};

std::string name_nanoseconds(double value) { return name_duration(static_cast<int64_t>(value)); }

std::string name_memory(double bytes) { return name_bytes(static_cast<uint64_t>(bytes)); }

std::string draw_amounts(const JobRecord& job, const auto& amount_of, BarChart::Namer name) {
  const auto value_of = [&](Rank rank) {
    return static_cast<double>(std::invoke(amount_of, job.end(rank)));
  };
  double largest = 0;
  for (Rank rank; rank.value < job.size(); ++rank.value)
    largest = std::max(largest, value_of(rank));
  if (largest == 0) return {};
  BarChart chart(job.size(), 480, largest, std::move(name));
  for (uint32_t row = 0; row < chart.rows(); ++row) {
    double least = largest;
    double most = 0;
    for (const Rank rank : chart.ranks_in(row)) {
      least = std::min(least, value_of(rank));
      most = std::max(most, value_of(rank));
    }
    chart.add_bar(row, {0, most}, {0, least}, "fine");
  }
  return chart.svg();
}

}  // namespace

std::string draw_plot(const Axis& axis, double height, const std::string& shapes) {
  std::string text = fmt::format(R"(<svg role="img" viewBox="0 -8 {} {:.0f}">)",
                                 axis.left + axis.length + kRightMargin, height + kAxisHeight + 8);
  for (int tick = 0; tick <= 4; ++tick) {
    text += fmt::format(R"(<path d="M{0:.1f} 0V{1:.1f}"/>)"
                        R"(<text x="{0:.1f}" y="{2:.1f}" text-anchor="middle">{3}</text>)",
                        axis.left + axis.length * tick / 4, height, height + 15,
                        tick == 0 ? "0" : axis.name(axis.largest * tick / 4));
  }
  return text + shapes + "</svg>\n";
}

std::string draw_timeline(const JobRecord& job, const std::optional<v1::JobResult>& result) {
  const auto since_launch = [&](int64_t time_ns) {
    return static_cast<double>(std::max<int64_t>(time_ns - job.planned_ns(), 0));
  };
  double last = 0;
  for (Rank rank; rank.value < job.size(); ++rank.value)
    last =
        std::max({last, since_launch(job.start_ns(rank)), since_launch(job.end(rank).time_ns())});
  if (last == 0) return {};
  BarChart chart(job.size(), 980, last, name_nanoseconds);
  for (uint32_t row = 0; row < chart.rows(); ++row) {
    std::pair some(last, 0.0);
    std::pair all(0.0, last);
    std::string_view style = "fine";
    for (const Rank rank : chart.ranks_in(row)) {
      const double end = job.has_ended(rank) ? since_launch(job.end(rank).time_ns()) : last;
      const double start = job.has_started(rank) ? since_launch(job.start_ns(rank)) : end;
      some = {std::min(some.first, start), std::max(some.second, end)};
      all = {std::max(all.first, start), std::min(all.second, end)};
      const v1::Outcome outcome = job.outcome(rank);
      if (outcome == v1::OUTCOME_STOPPED) {
        if (style == "fine") style = "stopped";
      } else if (job.has_ended(rank) &&
                 (outcome != v1::OUTCOME_EXITED || job.end(rank).code() != 0)) {
        style = "failed";
      }
    }
    chart.add_bar(row, some, all, style);
  }
  if (result && result->has_cause() && result->cause().spawned_job() == 0) {
    const v1::RankStatus& cause = result->cause();
    chart.add_mark(chart.row_of(cause.rank()), since_launch(cause.end().time_ns()),
                   fmt::format("the cause: rank {} {}", cause.rank(), name_outcome(cause.end())));
  }
  return chart.svg();
}

std::string draw_cpu_time(const JobRecord& job) {
  return draw_amounts(job, &v1::RankEnd::cpu_ns, name_nanoseconds);
}

std::string draw_peak_memory(const JobRecord& job) {
  return draw_amounts(job, &v1::RankEnd::peak_memory_bytes, name_memory);
}

std::string draw_gpu_use(const JobRecord& job) {
  return draw_amounts(
      job, [](const v1::RankEnd& end) { return end.gpu().busy_share(); }, name_share);
}

std::string draw_gpu_memory(const JobRecord& job) {
  return draw_amounts(
      job, [](const v1::RankEnd& end) { return end.gpu().memory_bytes(); }, name_memory);
}

}  // namespace rankd
