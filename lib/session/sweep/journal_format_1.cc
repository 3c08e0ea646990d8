#include "lib/session/sweep/journal_format_1.h"

#include <array>
#include <filesystem>

#include "lib/base/core/checksum.h"
#include "lib/base/core/text.h"
#include "lib/session/sweep/journal_lines.h"

namespace rankd {
namespace {

// Stored journals hold these sums, so they must never change.
std::string format_1_command_sum(const v1::JobSpec& spec) {
  Checksum sum;
  const auto add_list = [&](const auto& words) {
    sum.add(fmt::format("{}:", words.size()));
    for (const std::string& word : words) sum.add(word + '\0');
  };
  for (const v1::App& app : spec.apps()) {
    add_list(app.argv());
    add_list(std::array{std::to_string(app.placement().size()), app.directory()});
  }
  for (const v1::RankOverride& change : spec.overrides()) {
    if (change.argv().empty()) continue;
    add_list(std::array{change.ranks()});
    add_list(change.argv());
  }
  return in_hex(sum.bytes());
}

std::string format_1_items_sum(const Items& items) {
  Checksum sum;
  for (uint32_t task = 0; task < items.size(); ++task) sum.add(items.unpadded(task) + '\n');
  return in_hex(sum.bytes());
}

}  // namespace

Result<std::vector<std::string>> check_format_1_header(std::string_view header,
                                                       const v1::JobSpec& spec,
                                                       const Items& items) {
  const std::vector<std::string_view> fields = split(header, ' ');
  if (fields.size() < 6) return fail("its first line is damaged");
  if (fields[4] != format_1_items_sum(items)) {
    return fail(
        "it has format 1, and belongs to a sweep of other items; resume it once with those, or "
        "name another file");
  }
  std::vector<std::string> changes;
  if (fields[2] != format_1_command_sum(spec))
    changes.emplace_back("the command or its number of ranks");
  std::error_code error;
  if (fields[3] != sum_in_hex(std::filesystem::canonical(spec.directory(), error).native()))
    changes.emplace_back("the working directory");
  return changes;
}

bool enter_format_1_record(std::string_view line, TaskTable& tasks) {
  const std::vector<std::string_view> fields = open_line(line);
  if (fields.size() != 6) return false;
  const uint32_t task = parse_number<uint32_t>(fields[0]).value_or(UINT32_MAX);
  if (task >= tasks.size()) return false;
  if (fields[2] == "0") enter_success(task, std::span(fields).subspan(1), tasks);
  return true;
}

}  // namespace rankd
