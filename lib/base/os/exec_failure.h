// Finds out why the kernel would not execute a file. Its errno misleads: a script whose interpreter
// is missing gives "No such file or directory", although the script is there.
#pragma once

#include <string>

namespace rankd {

// The cause as a phrase, such as "it is a folder". `path` exists, and `error_number` came from
// execve(). Empty if nothing more is known than that number.
std::string explain_exec_failure(const std::string& path, int error_number);

// Whether the file can be read, and has no NUL near its start. Shells use the same test before they
// take a file for a script.
bool is_text_file(const std::string& path);

}  // namespace rankd
