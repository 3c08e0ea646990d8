// The pieces that the pages of a job and of a sweep are made of. Each takes plain text, unless it
// says otherwise, and returns HTML.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "lib/report/table.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

std::string html_element(std::string_view name, std::string_view text);

// `content` is HTML. A section without content is left out.
std::string html_section(std::string_view heading, const std::string& content);

// A term and its value, for a <dl>. A field without a value is left out.
std::string html_field(std::string_view label, std::string_view value);

// A field for each of the spec's first programs, with its arguments as they were written.
std::string html_commands(const v1::JobSpec& spec);

// A paragraph in small print.
std::string html_note(std::string_view text);

// The first row has the headings, which must be short. Only long cells are broken into lines.
std::string html_table(std::span<const TableRow> rows);

}  // namespace rankd
