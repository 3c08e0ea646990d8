// Puts what failed ranks have said at the end of rankrun's summary, where the user looks first.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "lib/model/job/job_record.h"

namespace rankd {

// The end of the ranks' output as the user has seen it: so many bytes of one rank's stderr.
struct ShownLast {
  Rank rank;
  size_t bytes = 0;
};

// The traceback in a file that PyTorch's @record has written. Empty for any other content.
std::string read_torch_exception(std::string_view error_file);

// The text, or its first whole characters within `most` bytes and "...".
std::string shortened(std::string_view text, size_t most);

// Like printable(), but it keeps the text's lines apart.
std::string escape_lines(std::string_view text);

// The rank that describe_last_words() quotes. Rank 0 if the job has no cause and no last words.
v1::RankStatus find_quoted_rank(const JobRecord& job);

// The last line of what that rank has said, or empty.
std::string last_line_of(const JobRecord& job);

// Puts N for each run of digits, and for each hexadecimal number or address.
std::string mask_numbers(std::string_view line);

// Lines for an ended job. The first groups the other failed ranks by their last line. The rest
// quote the cause, or else the lowest failed rank, unless the user has just seen its words.
std::string describe_last_words(const JobRecord& job, ShownLast shown, std::string_view program);

}  // namespace rankd
