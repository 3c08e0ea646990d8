#include "lib/model/formats/parameter_file.h"

#include "lib/base/core/text.h"

namespace rankd {
namespace {

bool is_quote(char letter) { return letter == '"' || letter == '\''; }

std::string unquoted(std::string_view text) {
  const bool is_quoted = text.size() >= 2 && is_quote(text.front()) && text.back() == text.front();
  return std::string(is_quoted ? text.substr(1, text.size() - 2) : text);
}

// Removes and returns the first word of `line`. The word runs to the next of `ends`, or to its
// closing quote.
Result<std::string> read_parameter_word(std::string_view& line, std::string_view ends) {
  size_t length = line.find_first_of(ends);
  if (!line.empty() && is_quote(line.front())) {
    length = line.find(line.front(), 1);
    if (length++ == std::string_view::npos) return fail("a {} is never closed", line.front());
  }
  const std::string_view word = line.substr(0, length);
  line = trim(line.substr(word.size()));
  return unquoted(word);
}

// Takes one "-x ..." or "--mca ..." off the front of `line`.
Result<Parameter> read_parameter_option(std::string_view& line) {
  const std::string option = RANKD_TRY(read_parameter_word(line, " \t"));
  const bool is_variable = option == "-x" || option == "--x";
  if (!is_variable && option != "-mca" && option != "--mca")
    return fail("\"{:.80}\" is not -x or --mca", option);
  Parameter parameter{.kind = is_variable ? Parameter::Kind::kVariable : Parameter::Kind::kMca};
  parameter.name = RANKD_TRY(read_parameter_word(line, " \t="));
  const bool has_equals = line.starts_with('=');
  if (has_equals) line = trim(line.substr(1));
  if (parameter.name.empty() || (!is_variable && line.empty()))
    return fail("{} must be followed by {}", option, is_variable ? "a name" : "NAME VALUE");
  if (has_equals || !is_variable) parameter.value = RANKD_TRY(read_parameter_word(line, " \t"));
  return parameter;
}

}  // namespace

Result<std::vector<Parameter>> parse_parameter_file(const TextFile& file) {
  std::vector<Parameter> parameters;
  RANKD_TRY(file.for_each_line([&](std::string_view line, size_t number) -> Result<> {
    const std::string place = fmt::format("{}:{}", file.name(), number);
    if (line.starts_with("//")) return {};
    if (line.starts_with('-')) {
      while (!line.empty()) {
        parameters.push_back(RANKD_TRY(read_parameter_option(line)));
        parameters.back().place = place;
      }
      return {};
    }
    const size_t equals = line.find('=');
    const std::vector<std::string_view> names = split_words(line.substr(0, equals));
    if (equals == std::string_view::npos || names.size() != 1)
      return fail("\"{:.80}\" is not NAME = VALUE", line);
    parameters.push_back({.name = std::string(names.front()),
                          .value = unquoted(trim(line.substr(equals + 1))),
                          .place = place});
    return {};
  }));
  return parameters;
}

}  // namespace rankd
