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

// Like printable(), but it keeps the text's lines apart.
std::string escape_lines(std::string_view text);

// Lines for an ended job. The first groups the other failed ranks by their last line. The rest
// quote the cause, or else the lowest failed rank, unless the user has just seen its words.
std::string describe_last_words(const JobRecord& job, ShownLast shown, std::string_view program);

}  // namespace rankd
