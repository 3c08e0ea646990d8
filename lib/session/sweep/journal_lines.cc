#include "lib/session/sweep/journal_lines.h"

#include <fmt/ranges.h>

#include "lib/base/core/checksum.h"
#include "lib/base/core/text.h"

namespace rankd {

std::string in_hex(const std::string& bytes) {
  return fmt::format("{:02x}", fmt::join(std::vector<uint8_t>(bytes.begin(), bytes.end()), ""));
}

std::string sum_in_hex(std::string_view bytes) { return in_hex(checksum(bytes)); }

std::string as_field(std::string_view text, std::string_view reserved) {
  std::string field;
  for (const char letter : text) {
    if (const auto byte = static_cast<uint8_t>(letter);
        byte <= ' ' || byte == 0x7f || byte == '%' || reserved.contains(letter)) {
      field += fmt::format("%{:02X}", byte);
    } else {
      field += letter;
    }
  }
  return field;
}

std::string seal_line(const std::string& fields) {
  return fmt::format("{} {}\n", fields, sum_in_hex(fields));
}

std::vector<std::string_view> open_line(std::string_view line) {
  const size_t space = line.rfind(' ');
  if (space == std::string_view::npos ||
      line.substr(space + 1) != sum_in_hex(line.substr(0, space)))
    return {};
  return split(line.substr(0, space), ' ');
}

std::string fields_of(const TaskRecord& record) {
  return fmt::format("{} {} {} {} {}", record.attempts, record.exit_code, record.start_ns,
                     record.end_ns, *record.hosts);
}

void enter_success(uint32_t task, std::span<const std::string_view> fields, TaskTable& tasks,
                   std::span<const std::string_view> usage) {
  const auto used = [&](size_t at) {
    return at < usage.size() ? parse_number<uint64_t>(usage[at]).value_or(0) : 0;
  };
  tasks.set(task,
            {.start_ns = parse_number<int64_t>(fields[2]).value_or(0),
             .end_ns = parse_number<int64_t>(fields[3]).value_or(0),
             .cpu_ns = used(0),
             .peak_memory_bytes = used(1),
             .attempts = parse_number<uint16_t>(fields[0]).value_or(1)},
            std::string(fields[4]));
}

}  // namespace rankd
