#include "lib/model/formats/text_file.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/model/formats/shell_words.h"

namespace rankd {
namespace {

// Windows PowerShell's ">" writes UTF-16. The byte-order mark says which byte comes first.
Result<std::string> from_utf16(std::string_view bytes) {
  const size_t high = bytes.starts_with("\xfe\xff") ? 0 : 1;
  std::u16string units;
  for (size_t at = 2; at + 1 < bytes.size(); at += 2) {
    units += static_cast<char16_t>(static_cast<uint8_t>(bytes[at + high]) << 8U |
                                   static_cast<uint8_t>(bytes[at + 1 - high]));
  }
  std::expected<std::string, size_t> text = utf16_to_utf8(units);
  if (text && bytes.size() % 2 == 0) return *std::move(text);
  return fail("its UTF-16 is damaged at byte {}; save the file as UTF-8",
              text ? bytes.size() - 1 : 2 + 2 * text.error());
}

std::string_view cut_line(std::string_view& text) {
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

// Joins the physical lines of one command, and leaves out its comment.
class ShellLine {
 public:
  // Returns whether the next physical line belongs to this one.
  bool append(std::string_view line) {
    for (size_t at = 0; at < line.size(); ++at) {
      if (line[at] == '#' && quotes_.is_between_words()) break;
      if (line[at] == '\\' && quotes_.takes_escapes() && trim(line.substr(at + 1)).empty())
        return true;
      quotes_.read(line.substr(at));
      text_ += line[at];
    }
    return false;
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  QuoteScanner quotes_;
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
  text_ = is_utf16 ? within(name_, from_utf16(text)) : std::move(text);
}

Result<> TextFile::for_each_line(
    const std::function<Result<>(std::string_view line, size_t number)>& visit,
    Syntax syntax) const {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (!text_) return Failure(text_.error());
  size_t lines_read = 0;
  for (std::string_view rest = *text_; !rest.empty();) {
    const size_t number = ++lines_read;
    std::string_view line = cut_line(rest);
    // Files that were joined with cat have a byte-order mark on later lines too.
    while (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    ShellLine command;
    std::string plain;
    if (syntax == Syntax::kShell) {
      for (; command.append(line) && !rest.empty(); ++lines_read) line = cut_line(rest);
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
