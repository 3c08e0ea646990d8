#include "lib/sets/host_name.h"

#include "lib/base/text.h"

namespace rankd {

bool is_loopback_name(std::string_view name) {
  const std::string lower = to_lower(name);
  return lower == "localhost" || lower == "localhost.localdomain" || lower == "127.0.0.1" ||
         lower == "::1";
}

std::string_view first_label(std::string_view name) {
  const bool is_address = name.find_first_not_of("0123456789.") == std::string_view::npos;
  return is_address ? name : name.substr(0, name.find('.'));
}

bool is_same_host(std::string_view left, std::string_view right) {
  const std::string one = to_lower(left);
  const std::string other = to_lower(right);
  return one == other || first_label(one) == other || one == first_label(other);
}

}  // namespace rankd
