#include "client/rankctl/usage_sums.h"

#include <map>

#include "client/rankctl/json_listing.h"
#include "lib/base/core/text.h"
#include "lib/model/job/daily_usage.h"
#include "lib/report/table.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

// By period and uid.
using UsageSums = std::map<std::pair<std::string, uint32_t>, v1::DailyUsage>;

std::string name_period(int64_t day_ns, const std::string& period) {
  const std::map<std::string, size_t> lengths{{"day", 10}, {"month", 7}, {"year", 4}};
  return lengths.contains(period) ? utc_time(day_ns, 1).substr(0, lengths.at(period)) : period;
}

UsageSums add_up(std::span<const v1::DailyUsage> days, const std::string& period) {
  UsageSums sums;
  for (const v1::DailyUsage& day : days)
    add_usage(day, sums[{name_period(day.day_ns(), period), day.uid()}]);
  return sums;
}

double seconds_of(uint64_t milliseconds) { return static_cast<double>(milliseconds) / 1000; }

std::string hours_of(uint64_t milliseconds) {
  return fmt::format("{:.2f}", seconds_of(milliseconds) / 3600);
}

// A spreadsheet takes a cell that starts with one of these signs for a formula, even in quotes.
std::string csv_text(std::string_view text) {
  const std::string safe = printable(text);
  std::string cell = trim(safe).find_first_of("=+-@") == 0 ? "\"'" : "\"";
  for (const char letter : safe) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

std::string to_csv(const UsageSums& sums) {
  std::string text =
      "period,user,uid,jobs,failed_jobs,core_seconds,gpu_seconds,cpu_seconds,peak_memory_bytes\r\n";
  for (const auto& [key, sum] : sums) {
    text +=
        fmt::format("{},{},{},{},{},{:.3f},{:.3f},{:.3f},{}\r\n", key.first, csv_text(sum.user()),
                    sum.uid(), sum.jobs(), sum.failed_jobs(), seconds_of(sum.core_ms()),
                    seconds_of(sum.gpu_ms()), seconds_of(sum.cpu_ms()), sum.peak_memory_bytes());
  }
  return text;
}

void describe_sum(Markup& json, const UsageSums::value_type& entry) {
  const v1::DailyUsage& sum = entry.second;
  json.text("period", entry.first.first);
  json.text("user", sum.user());
  json.number("uid", sum.uid());
  json.number("jobs", static_cast<int64_t>(sum.jobs()));
  json.number("failed_jobs", static_cast<int64_t>(sum.failed_jobs()));
  json.decimal("core_seconds", seconds_of(sum.core_ms()));
  json.decimal("gpu_seconds", seconds_of(sum.gpu_ms()));
  json.decimal("cpu_seconds", seconds_of(sum.cpu_ms()));
  json.number("peak_memory_bytes", static_cast<int64_t>(sum.peak_memory_bytes()));
}

}  // namespace

std::string sum_usage(std::span<const v1::DailyUsage> days, const std::string& period,
                      ListingFormat format) {
  const UsageSums sums = add_up(days, period);
  if (format == ListingFormat::kJson) return to_json("usage", sums, describe_sum);
  if (format == ListingFormat::kCsv) return to_csv(sums);
  std::vector<TableRow> rows{
      {"PERIOD", "USER", "JOBS", "FAILED", "CORE-HOURS", "GPU-HOURS", "CPU-HOURS", "PEAK-MIB"}};
  for (const auto& [key, sum] : sums) {
    rows.push_back({key.first, sum.user(), std::to_string(sum.jobs()),
                    std::to_string(sum.failed_jobs()), hours_of(sum.core_ms()),
                    hours_of(sum.gpu_ms()), hours_of(sum.cpu_ms()),
                    std::to_string(sum.peak_memory_bytes() >> 20)});
  }
  return tabulate(std::move(rows));
}

}  // namespace rankd
