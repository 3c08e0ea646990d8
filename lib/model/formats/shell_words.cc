#include "lib/model/formats/shell_words.h"

#include <utility>

#include "lib/base/core/text.h"

namespace rankd {

QuoteScanner::Role QuoteScanner::read(std::string_view rest) {
  const char letter = rest.front();
  if (std::exchange(is_escaped_, false)) return Role::kProtected;
  is_between_words_ = quote_ == 0 && trim(rest.substr(0, 1)).empty();
  if (is_between_words_) return Role::kSeparator;
  if (quote_ == 0 ? letter == '"' || letter == '\'' : letter == quote_) {
    quote_ = quote_ == 0 ? letter : '\0';
    return Role::kSyntax;
  }
  if (quote_ == '\'') return Role::kProtected;
  is_escaped_ = letter == '\\' && rest.size() > 1 &&
                (quote_ == 0 || std::string_view("\"\\$`").contains(rest[1]));
  return is_escaped_ ? Role::kSyntax : Role::kPlain;
}

Result<std::vector<Word>> split_quoted(std::string_view text, Percent percent) {
  using enum QuoteScanner::Role;
  std::vector<Word> words;
  QuoteScanner quotes;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool was_between_words = quotes.is_between_words();
    const QuoteScanner::Role role = quotes.read(text.substr(at));
    if (role == kSeparator) continue;
    Word& word = was_between_words ? words.emplace_back() : words.back();
    if (role == kSyntax) {
      word.quoted = true;
      continue;
    }
    if (text[at] == '%' && percent == Percent::kProtect && role == kProtected) word.text += '%';
    word.text += text[at];
  }
  if (quotes.open_quote() != 0) return fail("a {} is never closed", quotes.open_quote());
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
