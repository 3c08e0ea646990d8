// Which of a list's hosts is this machine, and by which address the others can reach it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "lib/base/result.h"

namespace rankd {

struct HostSurvey {
  // This machine's name as a node: the list's own for it, if it has one.
  std::string local;
  bool local_is_listed = false;
  std::vector<std::string> remote;
  // This machine's IP addresses. Those on the way to most of the hosts come first.
  std::vector<std::string> addresses;
};

// A name that does not resolve within a second is taken for another machine's: it may mean
// something to ssh or to a scheduler.
Result<HostSurvey> survey_hosts(std::span<const std::string> hosts);

// Tries the addresses together, and gives "HOST:PORT" for the first in the list that answers soon.
Result<std::string> find_working_address(std::span<const std::string> addresses, uint16_t port);

}  // namespace rankd
