// Splits a command into words at white space, and honours quotes and backslashes as a shell does.
// Nothing is expanded.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"

namespace rankd {

// Follows a shell's quotes and backslashes through a text, one character at a time.
class QuoteScanner {
 public:
  enum class Role {
    // White space between words.
    kSeparator,
    // A quote or backslash that affects how other characters are read, and is not part of the word.
    kSyntax,
    // A part of a word that stands outside quotes, or in double ones.
    kPlain,
    // A part of a word that stands in single quotes, or after a backslash.
    kProtected,
  };

  // Classifies the first character of `rest`, which is the unread remainder of the text.
  Role read(std::string_view rest);
  // The quote that has been opened and not closed, or 0.
  char open_quote() const { return quote_; }
  bool is_between_words() const { return is_between_words_; }
  // Whether a backslash at this point would escape the next character.
  bool takes_escapes() const { return quote_ != '\'' && !is_escaped_; }

 private:
  char quote_ = 0;
  bool is_escaped_ = false;
  bool is_between_words_ = true;
};

struct Word {
  std::string text;
  // Whether any part of the word was quoted. A quoted ":" is an argument, and separates nothing.
  bool quoted = false;
};

// With kProtect, a percent sign in single quotes or after a backslash is doubled, so that a later
// expansion of placeholders leaves it as it is.
enum class Percent { kKeep, kProtect };

// Both fail on a quote that is never closed.
Result<std::vector<Word>> split_quoted(std::string_view text, Percent percent);
Result<std::vector<std::string>> split_command(std::string_view text);

}  // namespace rankd
