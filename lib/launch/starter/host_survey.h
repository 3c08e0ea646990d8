// Which of a list's hosts is this machine, and by which address the others can reach it.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/client/host_access.h"
#include "lib/model/formats/login.h"

namespace rankd {

struct HostSurvey {
  // This machine's name as a node. If the list names this machine, this is the list's spelling.
  std::string local;
  bool local_is_listed = false;
  std::vector<std::string> remote;
  Logins logins;
  // The IP addresses at which the others may call this machine. Those on the way to most of the
  // hosts come first.
  std::vector<std::string> addresses;
};

// An entry is a host, with or without a login. A name that does not resolve within a second is
// taken for another machine's: it may mean something to ssh or to a scheduler.
Result<HostSurvey> survey_hosts(std::span<const std::string> entries,
                                const HostAccess& access = {});

// Whether `name` resolves within `limit`, and only to addresses that this machine does not have.
bool names_another_machine(const std::string& name, std::chrono::milliseconds limit);

// Makes this machine one of the remote hosts, if it is listed and its ranks belong in the daemons'
// Slurm step. `rsh` is as for Starter::choose().
void include_this_host_in_step(std::span<const std::string> rsh, HostSurvey& survey);

// Tries the addresses together, and gives "HOST:PORT" for the first in the list that answers soon.
Result<std::string> find_working_address(std::span<const std::string> addresses, uint16_t port);

}  // namespace rankd
