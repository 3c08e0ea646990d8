#pragma once

#include <string>
#include <vector>

#include "lib/base/core/result.h"

namespace rankd {

inline constexpr const char* kPortRangeVariable = "RANKD_PORT_RANGE";
inline constexpr const char* kInterfacesVariable = "RANKD_IFACE";

// What the user has said about reaching the hosts on which daemons are started. An empty field
// leaves the choice to rankd.
struct HostAccess {
  // The settings as words NAME=VALUE, for a command line, a message or a file.
  std::vector<std::string> to_words() const;
  // Takes one of those words.
  Result<> set(const std::string& word);

  // The ports on which the daemons may listen, as PortRange writes them.
  std::string ports;
  // The interfaces of the first host at which the others call it: names and networks such as
  // "ib0,10.1.0.0/16". After "^" they are the interfaces to avoid.
  std::string interfaces;
  // The option or variable that `interfaces` came from, for messages.
  std::string interfaces_source;
  // A name or address of the first host, which the others try before any other.
  std::string own_name;
  // Where rankd is installed on the hosts that lack the first host's path.
  std::string prefix;
  // The starter gets "USER@HOST" in place of "-l USER HOST".
  bool joins_user_to_host = false;
  // The first host runs every starter itself.
  bool avoids_tree = false;
};

}  // namespace rankd
