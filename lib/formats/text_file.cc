#include "lib/formats/text_file.h"

#include <algorithm>
#include <cstdint>

#include "lib/base/text.h"
#include "lib/os/files.h"

namespace rankd {
namespace {

void append_utf8(uint32_t code, std::string& text) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int tail = code < 0x800 ? 1 : (code < 0x10000 ? 2 : 3);
  text += static_cast<char>((0xff80U >> tail) | (code >> (6 * tail)));
  for (int at = tail - 1; at >= 0; --at)
    text += static_cast<char>(0x80 | ((code >> (6 * at)) & 0x3f));
}

// Windows PowerShell's ">" writes UTF-16.
std::string from_utf16(std::string_view bytes, bool little_endian) {
  const auto unit = [&](size_t at) {
    const uint32_t first = static_cast<uint8_t>(bytes[at]);
    const uint32_t second = static_cast<uint8_t>(bytes[at + 1]);
    return little_endian ? second << 8 | first : first << 8 | second;
  };
  std::string text;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    uint32_t code = unit(at);
    if (code >> 10 == 0x36 && at + 3 < bytes.size() && unit(at + 2) >> 10 == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    append_utf8(code, text);
  }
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

TextFile::TextFile(std::string name, std::string text)
    : name_(std::move(name)), text_(std::move(text)) {
  if (text_.starts_with("\xff\xfe") || text_.starts_with("\xfe\xff")) {
    text_ = from_utf16(text_, text_.front() == '\xff');
  }
}

Result<> TextFile::for_each_line(
    const std::function<Result<>(std::string_view line, size_t number)>& visit,
    Syntax syntax) const {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  size_t lines_read = 0;
  for (std::string_view rest = text_; !rest.empty();) {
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
      line = line.substr(0, line.find('#'));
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
