// The option table in each of the forms that people read it in.
#pragma once

#include <string>
#include <string_view>

namespace rankd {

// The answer to --help. Without a topic, it is one screen of the usual options and examples. A
// topic is one of the words which that screen lists, an option, or "all".
std::string help_text(std::string_view topic);

// In roff.
std::string manual_page();

std::string bash_completion();

// docs/reference/options.md.
std::string options_page();

}  // namespace rankd
