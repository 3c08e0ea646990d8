#include "lib/model/formats/login.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "lib/base/core/text.h"
#include "lib/base/os/users.h"
#include "lib/base/sets/host_name.h"
#include "lib/model/formats/words.h"

namespace rankd {

Result<> Logins::add(std::string_view host, const Login& login) {
  if (login == Login()) return {};
  Login& known = by_host_[to_lower(host)];
  if (!known.user.empty() && !login.user.empty() && known.user != login.user)
    return fail("{} has two users, {} and {}; give it one", host, known.user, login.user);
  if (known.port != 0 && login.port != 0 && known.port != login.port)
    return fail("{} has two ports, {} and {}; give it one", host, known.port, login.port);
  if (!login.user.empty()) known.user = login.user;
  if (login.port != 0) known.port = login.port;
  return {};
}

Result<> Logins::add_all(const Logins& others) {
  for (const auto& [host, login] : others.by_host_) RANKD_TRY(add(host, login));
  return {};
}

Result<std::string> Logins::parse_host(std::string_view written) {
  Login login;
  if (const size_t at = written.rfind('@'); at != std::string_view::npos) {
    login.user = RANKD_TRY(parse_user_name(written.substr(0, at)));
    written.remove_prefix(at + 1);
  }
  const size_t slash = written.find('/');
  if (slash != std::string_view::npos)
    login.port = RANKD_TRY(parse_count(written.substr(slash + 1), 1, UINT16_MAX, written));
  std::string host = RANKD_TRY(parse_host_name(written.substr(0, slash)));
  RANKD_TRY(add(host, login));
  return host;
}

Login Logins::find(std::string_view host) const {
  const std::string full = to_lower(host);
  if (const auto exact = by_host_.find(full); exact != by_host_.end()) return exact->second;
  // The other spellings of a name all begin with its first label.
  const std::string label(first_label(full));
  for (auto entry = by_host_.lower_bound(label);
       entry != by_host_.end() && entry->first.starts_with(label); ++entry) {
    if (is_same_host(entry->first, full)) return entry->second;
  }
  return {};
}

Result<std::string> parse_user_name(std::string_view text) {
  constexpr size_t kLongest = 128;
  // A directory's users may have a domain, as in "name@realm" or "REALM\name".
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("-_.@\\$+").contains(char(letter));
  };
  if (text.empty() || text.size() > kLongest || text.starts_with('-') ||
      !std::ranges::all_of(text, is_allowed)) {
    return fail("\"{:.80}\" is not a user's name", text);
  }
  return std::string(text);
}

Result<> check_own_login(std::string_view host, const Login& login, std::string_view why) {
  if (login.user.empty() || login.user == user_name(geteuid())) return {};
  return fail("cannot run as {} on {}: {}", login.user, host, why);
}

std::string with_login(std::string_view host, const Login& login) {
  std::string text =
      login.user.empty() ? std::string(host) : fmt::format("{}@{}", login.user, host);
  return login.port == 0 ? text : fmt::format("{}/{}", text, login.port);
}

}  // namespace rankd
