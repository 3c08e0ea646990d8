#include "lib/session/sweep/csv_report.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

constexpr auto kOutcomeColumns = std::to_array<std::string_view>(
    {"task", "state", "exit_code", "attempts", "hosts", "start_time", "end_time", "seconds",
     "cpu_seconds", "peak_memory_bytes"});

// Such as -5, +1,5 or -2.5e-3.
bool is_signed_number(std::string_view text) {
  const auto skip = [&](std::string_view letters, size_t most) {
    const size_t count = std::min({text.find_first_not_of(letters), text.size(), most});
    text.remove_prefix(count);
    return count;
  };
  constexpr std::string_view kDigits = "0123456789";
  skip("+-", 1);
  size_t digits = skip(kDigits, SIZE_MAX);
  if (skip(".,", 1) > 0) digits += skip(kDigits, SIZE_MAX);
  if (skip("eE", 1) > 0) {
    skip("+-", 1);
    if (skip(kDigits, SIZE_MAX) == 0) return false;
  }
  return digits > 0 && text.empty();
}

bool starts_formula(std::string_view text) {
  // Spreadsheets for East Asian languages accept the full-width forms too.
  constexpr auto kStarts =
      std::to_array<std::string_view>({"=", "+", "-", "@", "＝", "＋", "－", "＠"});
  const std::string_view plain = trim(text);
  return std::ranges::any_of(kStarts, [&](auto start) { return plain.starts_with(start); }) &&
         !is_signed_number(plain);
}

// A spreadsheet that expects semicolons or tabs splits the line at those, whatever the quotes. So
// an apostrophe also goes before a formula that follows one of them, or starts a line.
std::string disarm_formulas(std::string_view cell) {
  std::string safe = cell.starts_with('\t') || cell.starts_with('\r') ? "'" : "";
  while (!cell.empty()) {
    const size_t end = std::min(cell.find_first_of(";\t\r\n"), cell.size());
    const size_t start = std::min(cell.find_first_not_of('"'), end);
    if (starts_formula(cell.substr(start, end - start)) || (safe.empty() && starts_formula(cell))) {
      safe += '\'';
    }
    safe += cell.substr(0, end + 1);
    cell.remove_prefix(std::min(end + 1, cell.size()));
  }
  return safe;
}

void write_csv_line(const std::vector<std::string>& cells, TextBuffer& out) {
  for (std::string_view separator; const std::string& cell : cells) {
    const std::string safe = disarm_formulas(to_valid_utf8(cell));
    out << std::exchange(separator, ",");
    if (safe.find_first_of(",;\"\t\r\n") == std::string::npos) {
      out << safe;
      continue;
    }
    for (std::string_view quote = "\""; const std::string_view piece : split(safe, '"'))
      out << std::exchange(quote, "\"\"") << piece;
    out << "\"";
  }
  out << "\n";
}

std::vector<std::string> report_header(const SweepOutcome& sweep) {
  const ParameterTable* table = sweep.items.table();
  std::vector<std::string> names =
      table != nullptr ? table->names() : std::vector<std::string>{"item"};
  const auto add = [&](std::string name) {
    while (std::ranges::count(names, name) > 0) name.insert(0, "rankrun_");
    names.push_back(std::move(name));
  };
  for (const std::string_view name : kOutcomeColumns) add(std::string(name));
  if (sweep.folders != nullptr) add("directory");
  return names;
}

std::vector<std::string> report_row(const SweepOutcome& sweep, uint32_t task) {
  std::vector<std::string> cells;
  if (const ParameterTable* table = sweep.items.table()) {
    for (size_t column = 0; column < table->names().size(); ++column)
      cells.emplace_back(table->value(task, column));
  } else {
    cells.push_back(sweep.items[task]);
  }
  const TaskRecord record = sweep.tasks[task];
  const size_t width = cells.size() + kOutcomeColumns.size();
  const auto in_seconds = [](auto time_ns) {
    return fmt::format("{:.6f}", static_cast<double>(time_ns) / 1e9);
  };
  const bool has_run = record.attempts > 0;
  cells.insert(cells.end(),
               {std::to_string(task), state_of(record),
                has_run ? std::to_string(record.exit_code) : "", std::to_string(record.attempts)});
  if (has_run) {
    cells.insert(cells.end(),
                 {*record.hosts, utc_time(record.start_ns, 6), utc_time(record.end_ns, 6),
                  in_seconds(record.end_ns - record.start_ns)});
  }
  if (record.has_usage())
    cells.insert(cells.end(),
                 {in_seconds(record.cpu_ns), std::to_string(record.peak_memory_bytes)});
  cells.resize(width);
  if (sweep.folders != nullptr) cells.push_back(sweep.folders->path_of(task));
  return cells;
}

}  // namespace

void write_csv_report(const SweepOutcome& sweep, const TextSink& sink) {
  TextBuffer out(sink);
  write_csv_line(report_header(sweep), out);
  for (uint32_t task = 0; task < sweep.tasks.size(); ++task)
    write_csv_line(report_row(sweep, task), out);
  out.flush();
}

}  // namespace rankd
