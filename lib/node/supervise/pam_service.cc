#include "lib/node/supervise/pam_service.h"

#include <algorithm>
#include <cctype>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"

namespace rankd {
namespace {

// PAM reads the names of services and stacks without regard to case.
std::string fold_pam_name(std::string_view name) {
  std::string folded(name);
  for (char& letter : folded)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return folded;
}

Result<std::string> read_pam_file(const std::string& name) {
  if (name.starts_with('/')) return read_file(name);
  for (const char* folder : {"/etc/pam.d/", "/usr/lib/pam.d/", "/usr/etc/pam.d/"}) {
    Result<std::string> text = read_file(folder + name);
    if (text || text.error().kind != ErrorKind::kNotFound) return text;
  }
  return fail_as(ErrorKind::kNotFound, "there is no file /etc/pam.d/{}", name);
}

bool has_account_stack(std::string_view text, int includes_left) {
  return std::ranges::any_of(split(text, '\n'), [&](std::string_view line) {
    const std::vector<std::string_view> words = split_words(line);
    if (words.size() < 2) return false;
    const std::string stack = fold_pam_name(words[0]);
    if (stack == "account" || stack == "-account") return true;
    return stack == "@include" && includes_left > 0 &&
           has_account_stack(read_pam_file(std::string(words[1])).value_or(""), includes_left - 1);
  });
}

}  // namespace

Result<> check_pam_service(const std::string& service) {
  constexpr int kDeepestInclude = 4;
  const Result<std::string> text = read_pam_file(fold_pam_name(service));
  if (text && has_account_stack(*text, kDeepestInclude)) return {};
  return fail(
      "the PAM service {} cannot be used, since {}; correct pam_service, or start from the "
      "sample rankd.pam",
      service, text ? "its file has no account line" : text.error().message);
}

}  // namespace rankd
