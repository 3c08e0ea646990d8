#include "lib/client/local_runs.h"

#include <unistd.h>

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/base/os/unix_socket.h"

namespace rankd {

// The random part keeps anyone from taking the name first.
Result<Fd> listen_as_local_run() {
  return listen_abstract(fmt::format("rankd/run/{}/{}/{}", geteuid(), getpid(), random_hex(8)));
}

std::vector<LocalRun> find_local_runs() {
  std::vector<LocalRun> runs;
  const std::string table = read_file("/proc/net/unix").value_or("");
  for (const std::string_view line : split(table, '\n')) {
    const std::string_view name = line.substr(line.rfind(' ') + 1);
    if (!name.starts_with("@rankd/run/")) continue;
    const std::vector<std::string_view> parts = split(name, '/');
    const auto uid = parts.size() == 5 ? parse_number<uid_t>(parts[2]) : std::nullopt;
    const auto pid = parts.size() == 5 ? parse_number<pid_t>(parts[3]) : std::nullopt;
    if (!uid || !pid || (geteuid() != 0 && geteuid() != *uid)) continue;
    LocalRun run{'\0' + std::string(name.substr(1)), *uid, *pid};
    // The table lists each connection to a name too.
    if (std::ranges::count(runs, run.address, &LocalRun::address) > 0) continue;
    if (is_abstract_listener(run.address.substr(1), run.uid, run.pid))
      runs.push_back(std::move(run));
  }
  std::ranges::sort(runs, {}, &LocalRun::pid);
  return runs;
}

}  // namespace rankd
