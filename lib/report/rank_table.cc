#include "lib/report/rank_table.h"

#include <algorithm>
#include <array>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

constexpr std::array<std::string_view, 10> kHeadings = {
    "RANK", "HOST", "PID", "CPUS", "MEMORY", "GPUS", "NICS", "PORT", "STATUS", "COMMAND"};
using Row = std::array<std::string, kHeadings.size()>;

Row row_for(const v1::RankStatus& rank, const RankArguments& arguments) {
  const auto unless_zero = [](uint32_t number) {
    return number != 0 ? std::to_string(number) : std::string();
  };
  const v1::Binding& binding = rank.binding();
  return {
      std::to_string(rank.rank()),
      rank.host(),
      unless_zero(rank.start().pid()),
      printable(binding.cpus()) + (binding.bound() ? "" : " (unbound)"),
      binding.mem_policy() == v1::MEMORY_POLICY_NONE
          ? binding.mems()
          : policy_word(binding.mem_policy()) + " " + binding.mems(),
      binding.gpus(),
      printable(binding.nics()),
      unless_zero(rank.start().port()),
      rank.has_end() ? name_outcome(rank.end()) : std::string(rank.has_start() ? "running" : ""),
      quote_words(arguments.of(rank)),
  };
}

}  // namespace

void write_rank_table(const JobRecord& job, TextBuffer& out) {
  const RankArguments arguments(job);
  // Rows are made twice rather than kept, for there may be millions.
  std::array<size_t, kHeadings.size()> widths{};
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    const Row row = row_for(job.status(rank), arguments);
    for (size_t column = 0; column < row.size(); ++column) {
      if (row[column].empty()) continue;
      widths[column] = std::max({widths[column], row[column].size(), kHeadings[column].size()});
    }
  }
  const auto write_row = [&](const auto& row) {
    for (size_t column = 0; column + 1 < row.size(); ++column) {
      if (widths[column] == 0) continue;
      out << fmt::format("{:{}}  ", row[column].empty() ? "-" : row[column], widths[column]);
    }
    out << row.back() << "\n";
  };
  write_row(kHeadings);
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    write_row(row_for(job.status(rank), arguments));
  }
}

}  // namespace rankd
