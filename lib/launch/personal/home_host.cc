#include "lib/launch/personal/home_host.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/base/os/deadline.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"

namespace rankd {
namespace {

// A daemon that is just starting or dying holds its lock without being recognised.
constexpr int64_t kLockLimitMs = 1'000;

// The record has two lines: the host's name, and host_instance().
std::string host_record(const std::string& cluster) { return cluster + "/rankctl.host"; }

// Names this boot of this host. It survives a change of the host's name, and the name survives a
// reboot, so a match of either shows that the host is the same.
std::string host_instance() {
  std::string instance = boot_id();
  for (const char* name_space : {"/proc/self/ns/pid", "/proc/self/ns/net"}) {
    std::error_code ignored;
    instance += " " + std::filesystem::read_symlink(name_space, ignored).string();
  }
  return instance;
}

bool is_locked(const DaemonState& daemon) {
  const Result<Fd> lock = lock_file(daemon.state_dir + "/lock");
  return !lock && lock.error().kind == ErrorKind::kBusy;
}

}  // namespace

Result<> check_home_host(const std::string& cluster) {
  const Result<std::string> record = read_file(host_record(cluster));
  if (!record && record.error().kind != ErrorKind::kNotFound) return Failure(record.error());
  if (!record) return {};
  const std::vector<std::string_view> lines = split(trim(*record), '\n');
  if (lines.size() < 2 || lines[0] == host_name() || lines[1] == host_instance()) return {};
  return fail_as(ErrorKind::kConflict,
                 "the cluster in {0} was started on {1}, so run this there. If nothing of it can "
                 "be running on {1} any more, remove {2} first",
                 cluster, lines[0], host_record(cluster));
}

Result<> record_home_host(const std::string& cluster) {
  const std::string record = fmt::format("{}\n{}\n", host_name(), host_instance());
  if (read_file(host_record(cluster)).value_or("") == record) return {};
  return replace_file(host_record(cluster), record);
}

void forget_home_host(const std::string& cluster) { unlink(host_record(cluster).c_str()); }

Result<> check_no_hidden_daemon(std::span<const DaemonState> daemons) {
  std::vector<DaemonFiles> files;
  for (const DaemonState& daemon : daemons) files.push_back(daemon.files);
  for (Deadline deadline(kLockLimitMs);;) {
    const std::map<std::string, Process> found = find_daemons(files);
    const auto hidden = std::ranges::find_if(daemons, [&](const DaemonState& daemon) {
      return !found.contains(daemon.files.config()) && is_locked(daemon);
    });
    if (hidden == daemons.end()) return {};
    if (deadline.back_off()) continue;
    return fail_as(ErrorKind::kConflict,
                   "{} is in use by a {} that is not among the processes of {}; run this on the "
                   "host where the cluster was started",
                   hidden->state_dir, hidden->files.program, host_name());
  }
}

}  // namespace rankd
