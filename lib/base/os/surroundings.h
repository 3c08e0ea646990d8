// Facts about this process's output streams and temporary folder.
#pragma once

#include <string>

namespace rankd {

// Whether stdout and stderr lead to one file, pipe or terminal.
bool output_streams_are_one_file();

// $TMPDIR if that is an absolute path in UTF-8 that this user can write to, and otherwise /tmp.
std::string temporary_root();

}  // namespace rankd
