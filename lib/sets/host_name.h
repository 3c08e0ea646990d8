// Comparisons of host names. They ignore case, and never ask DNS.
#pragma once

#include <string_view>

namespace rankd {

// Whether the name always means this machine, as "localhost" does.
bool is_loopback_name(std::string_view name);

// The name without its domain. An IP address stays whole.
std::string_view first_label(std::string_view name);

// "n1" and "n1.site.org" are one host, while "n1.a.org" and "n1.b.org" are two.
bool is_same_host(std::string_view left, std::string_view right);

}  // namespace rankd
