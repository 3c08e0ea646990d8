// Encodes and decodes the lines of a sweep's journal, in every format.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/session/sweep/task_table.h"

namespace rankd {

// The checksum of the bytes, in hexadecimal.
std::string sum_in_hex(std::string_view bytes);
std::string in_hex(const std::string& bytes);

// Encodes any text as one field. Spaces, control characters, "%" and the `reserved` characters are
// written as %XX.
std::string as_field(std::string_view text, std::string_view reserved = {});

// Appends the checksum of the fields, and a newline.
std::string seal_line(const std::string& fields);
// Verifies a line's checksum, and returns the fields before it. Returns no fields for a damaged
// line.
std::vector<std::string_view> open_line(std::string_view line);

// The five fields "ATTEMPTS EXIT_CODE START_NS END_NS HOSTS".
std::string fields_of(const TaskRecord& record);
// Enters a successful task in the table, from the five fields of fields_of(), and the fields
// "CPU_NS MEMORY_BYTES" if its line has them.
void enter_success(uint32_t task, std::span<const std::string_view> fields, TaskTable& tasks,
                   std::span<const std::string_view> usage = {});

}  // namespace rankd
