#include "lib/model/formats/text_file.h"

#include <iconv.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"

namespace rankd {
namespace {

// Windows PowerShell's ">" writes UTF-16. The byte-order mark tells iconv which kind.
Result<std::string> from_utf16(std::string bytes) {
  std::string text(bytes.size() / 2 * 3, '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) return fail_errno("cannot read UTF-16 here");
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread > 0) {
    return fail("its UTF-16 is damaged at byte {}; save the file as UTF-8", bytes.size() - unread);
  }
  text.resize(text.size() - room);
  return text;
}

std::string_view take_line(std::string_view& text) {
  const auto end = std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; });
  const std::string_view line(text.begin(), end);
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
  return line;
}

// Text that was copied from a web page has these where its spaces were.
constexpr std::string_view kNoBreakSpace = "\xc2\xa0";

std::string with_plain_spaces(std::string_view line) {
  std::string plain;
  for (size_t at = 0; at < line.size(); ++at) {
    const bool is_space = line.substr(at).starts_with(kNoBreakSpace);
    plain += is_space ? ' ' : line[at];
    at += is_space ? 1 : 0;
  }
  return plain;
}

// Joins the physical lines of one command.
class ShellLine {
 public:
  // Returns whether the next physical line belongs to this one.
  bool append(std::string_view line) {
    for (size_t at = 0; at < line.size(); ++at) {
      const char c = line[at];
      if (c == '#' && quote_ == 0 && between_words_) break;
      if (c == '\\' && quote_ != '\'') {
        if (trim(line.substr(at + 1)).empty()) return true;
        text_ += line[at++];
      } else if (c == quote_) {
        quote_ = 0;
      } else if (quote_ == 0 && (c == '"' || c == '\'')) {
        quote_ = c;
      }
      text_ += line[at];
      between_words_ = c == ' ' || c == '\t';
    }
    return false;
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  char quote_ = 0;
  bool between_words_ = true;
};

}  // namespace

Result<TextFile> TextFile::read(const std::string& path) {
  return TextFile(path, RANKD_TRY(read_file(path)));
}

Result<TextFile> TextFile::read_standard_input() {
  return TextFile("stdin", RANKD_TRY(read_to_end(STDIN_FILENO, "stdin")));
}

TextFile::TextFile(std::string name, std::string text) : name_(std::move(name)) {
  const bool is_utf16 = text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
  text_ = is_utf16 ? within(name_, from_utf16(std::move(text))) : std::move(text);
}

Result<> TextFile::for_each_line(
    const std::function<Result<>(std::string_view line, size_t number)>& visit,
    Syntax syntax) const {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (!text_) return Failure(text_.error());
  size_t lines_read = 0;
  for (std::string_view rest = *text_; !rest.empty();) {
    const size_t number = ++lines_read;
    std::string_view line = take_line(rest);
    // Files that were joined with cat have a mark on later lines too.
    while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    ShellLine command;
    std::string plain;
    if (syntax == Syntax::kShell) {
      for (; command.append(line) && !rest.empty(); ++lines_read) line = take_line(rest);
      line = trim(command.text());
    } else {
      if (syntax == Syntax::kPlain) line = line.substr(0, line.find('#'));
      if (line.contains(kNoBreakSpace)) line = plain = with_plain_spaces(line);
      line = trim(line);
    }
    if (line.empty()) continue;
    Result<> visited = line.contains('\0') ? fail("it has a NUL byte; save the file as plain text")
                                           : visit(line, number);
    if (!visited) return within(fmt::format("{}:{}", name_, number), std::move(visited));
  }
  return {};
}

}  // namespace rankd
