// The option table in each of the forms that people read it in.
#pragma once

#include <string>

namespace rankd {

// `all` adds the options that have no effect, and those that are refused.
std::string help_text(bool all);

// In roff.
std::string manual_page();

std::string bash_completion();

// docs/reference/options.md.
std::string options_page();

}  // namespace rankd
