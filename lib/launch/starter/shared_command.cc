#include "lib/launch/starter/shared_command.h"

#include "lib/base/core/text.h"
#include "lib/client/job_daemons.h"

namespace rankd {
namespace {

// The kernel limits one argument to 128 KiB, and a starter may join all of them into one.
constexpr size_t kLongestNameTable = 32 << 10;

// Returns a script whose arguments are a table of KEY=NAME words, and then the command.
std::string name_finder(std::string_view key_command) {
  return fmt::format(R"(key=$({}); for host in $1; do case $host in "$key"=*) shift; )"
                     R"(exec "$@" --name "${{host#*=}}";; esac; done; )"
                     R"(echo "$0: no daemon is wanted on \"$key\"" >&2; exit 1)",
                     key_command);
}

}  // namespace

bool needs_shared_commands(const StartRequest& request, const Environment& environment) {
  const auto fanout = parse_number<size_t>(environment.get(kStartFanoutVariable).value_or(""));
  return request.hosts.size() > fanout.value_or(kDefaultStartFanout);
}

std::vector<SharedCommand> share_command(const StartRequest& request, std::string_view key_command,
                                         std::span<const KeyedHost> hosts) {
  std::vector<SharedCommand> commands;
  while (!hosts.empty()) {
    SharedCommand& command = commands.emplace_back();
    std::string table;
    for (; !hosts.empty() && table.size() < kLongestNameTable; hosts = hosts.subspan(1)) {
      const auto& [key, name] = hosts.front();
      command.keys.push_back(key);
      command.hosts.push_back(name);
      table += fmt::format("{}={} ", key, name);
    }
    command.argv =
        joined({"/bin/sh", "-c", name_finder(key_command), "rankd", table}, request.command);
  }
  return commands;
}

}  // namespace rankd
