// Reads every kind of text file that users write, such as host files and rankfiles. It hides
// byte-order marks, encodings and line endings, and adds the file and line to every error.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"

namespace rankd {

// Owns the name and the contents of one file.
class TextFile {
 public:
  enum class Syntax {
    // "#" starts a comment anywhere.
    kPlain,
    kNoComments,
    // As in a shell: "#" starts a comment only at the start of a word and outside quotes, and "\"
    // at the end of a line joins the next one to it. Quotes are left for the caller.
    kShell,
  };

  // Refuses a file of more than kMaxFileBytes.
  static Result<TextFile> read(const std::string& path);
  static Result<TextFile> read_standard_input();
  // Drops a byte-order mark, and converts UTF-16 text to UTF-8.
  TextFile(std::string name, std::string text);

  const std::string& name() const { return name_; }
  // The whole text, for a format whose records may span lines. It may start with a byte-order mark.
  const Result<std::string>& text() const { return text_; }

  // Calls `visit` for each non-blank line, with the comment and surrounding white space removed.
  // Lines end in LF, CRLF or CR. Stops at the first failure, and prefixes its message with
  // "NAME:LINE: ".
  Result<> for_each_line(const std::function<Result<>(std::string_view line, size_t number)>& visit,
                         Syntax syntax = Syntax::kPlain) const;

 private:
  std::string name_;
  // Holds an error if the file is UTF-16 that cannot be converted.
  Result<std::string> text_;
};

}  // namespace rankd
