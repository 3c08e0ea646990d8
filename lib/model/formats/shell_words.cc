#include "lib/model/formats/shell_words.h"

#include <utility>

#include "lib/base/core/text.h"

namespace rankd {

Result<std::vector<Word>> split_quoted(std::string_view text, Percent percent) {
  std::vector<Word> words;
  bool in_word = false;
  char quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (quote == 0 && trim(text.substr(at, 1)).empty()) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    Word& word = words.back();
    if (quote == 0 ? text[at] == '"' || text[at] == '\'' : text[at] == quote) {
      quote = quote == 0 ? text[at] : '\0';
      word.quoted = true;
      continue;
    }
    const bool escaped = text[at] == '\\' && quote != '\'' && at + 1 < text.size() &&
                         (quote == 0 || std::string_view("\"\\$`").contains(text[at + 1]));
    if (escaped) ++at;
    word.quoted |= escaped;
    if (text[at] == '%' && percent == Percent::kProtect && (escaped || quote == '\'')) {
      word.text += '%';
    }
    word.text += text[at];
  }
  if (quote != 0) return fail("a {} is never closed", quote);
  return words;
}

Result<std::vector<std::string>> split_command(std::string_view text) {
  std::vector<std::string> words;
  for (Word& word : RANKD_TRY(split_quoted(text, Percent::kKeep))) {
    words.push_back(std::move(word.text));
  }
  return words;
}

}  // namespace rankd
