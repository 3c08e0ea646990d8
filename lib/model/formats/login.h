// How ssh is to log in to a host, where a host list says so: "user@host", "user=NAME", "port=N".
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"

namespace rankd {

// An empty user and port 0 leave the choice to ssh.
struct Login {
  std::string user;
  uint16_t port = 0;

  bool operator==(const Login&) const = default;
};

// The ssh login of each host for which a host list gives one.
class Logins {
 public:
  // Fails if the host already has another user or port, since a host gets only one daemon.
  Result<> add(std::string_view host, const Login& login);
  Result<> add_all(const Logins& others);
  // Parses a host in the form of with_login(), records its login, and returns the checked host
  // name.
  Result<std::string> parse_host(std::string_view written);

  bool empty() const { return by_host_.empty(); }
  // The host's login, which is empty if none was given. A short name and a full one are the same
  // host.
  Login find(std::string_view host) const;

 private:
  std::map<std::string, Login> by_host_;
};

Result<std::string> parse_user_name(std::string_view text);

// Checks the login of a host that is reached without ssh. Fails, quoting `why`, if the login names
// another user than the caller.
Result<> check_own_login(std::string_view host, const Login& login, std::string_view why);

// Formats "USER@HOST/PORT", omitting the parts that the login does not set.
std::string with_login(std::string_view host, const Login& login);

}  // namespace rankd
