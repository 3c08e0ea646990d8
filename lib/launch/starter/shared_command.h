// Some starters can run one command on many hosts, which spares this host a process and a
// connection for each. Every host then gets the same words, and must find its own name among them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/launch/starter/starter.h"

namespace rankd {

// Whether there are more hosts than one host should run starters for. With fewer, a starter for
// each is better: its exit tells at once which host has failed.
bool needs_shared_commands(const StartRequest& request, const Environment& environment);

struct KeyedHost {
  // What `key_command` prints on this host.
  std::string key;
  std::string name;
};

struct SharedCommand {
  std::vector<std::string> keys;
  std::vector<std::string> hosts;
  // What to run on each of them. It runs the request's command with that host's name.
  Argv argv;
};

// Divides the hosts among as few commands as the length of a command line allows, and keeps their
// order. `key_command` is a line for the shell.
std::vector<SharedCommand> share_command(const StartRequest& request, std::string_view key_command,
                                         std::span<const KeyedHost> hosts);

}  // namespace rankd
