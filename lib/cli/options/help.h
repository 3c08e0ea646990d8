// Renders the option table as --help, the manual page, bash completion and the reference page.
#pragma once

#include <string>
#include <string_view>

namespace rankd {

// The answer to --help. Without a topic, it is one screen of the usual options and examples. A
// topic is a word that this screen lists, an option, or "all".
std::string help_text(std::string_view topic);

// The manual page, in roff.
std::string manual_page();

std::string bash_completion();

// The text of docs/reference/options.md.
std::string options_page();

}  // namespace rankd
