// The one reader of the text files that people write: it hides what editors add, and gives every
// error its file and line.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"

namespace rankd {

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
  // Drops a byte-order mark. With the mark of UTF-16, it converts the text to UTF-8.
  TextFile(std::string name, std::string text);

  const std::string& name() const { return name_; }

  // Calls `visit` for each line that is not blank, less its comment and the white space around it.
  // Lines end in LF, CRLF or CR. It stops at a failure, and puts "NAME:LINE: " before its message.
  Result<> for_each_line(const std::function<Result<>(std::string_view line, size_t number)>& visit,
                         Syntax syntax = Syntax::kPlain) const;

 private:
  std::string name_;
  // The failure, for UTF-16 that cannot be converted.
  Result<std::string> text_;
};

}  // namespace rankd
