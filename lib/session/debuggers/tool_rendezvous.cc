#include "lib/session/debuggers/tool_rendezvous.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <set>

#include "lib/base/os/files.h"
#include "lib/base/os/process.h"

namespace rankd {
namespace {

// The oldest OpenPMIx that rankd runs with. The actual release is not known until a tool connects
// and its server starts.
constexpr std::string_view kServerVersion = "4.2.0";

}  // namespace

Result<ToolRendezvous> ToolRendezvous::publish(uint16_t port, const std::string& server_name_space,
                                               const std::string& job_name_space) {
  ToolRendezvous files;
  files.folder_ = RANKD_TRY(TemporaryFolder::make());
  if (const Result<> started = files.start_janitor(); !started) {
    remove_tree(files.folder());
    return Failure(started.error());
  }
  const std::string text =
      fmt::format("{}.0;tcp4://127.0.0.1:{}\n{}\n{}\n{}:{}\n", server_name_space, port,
                  kServerVersion, getpid(), geteuid(), getegid());
  // A tool drops the domain from the host's name, unless it is told to keep it.
  const std::string host = host_name();
  for (const std::string& name : std::set{host, host.substr(0, host.find('.'))}) {
    for (const std::string& key : {server_name_space, job_name_space, std::to_string(getpid())})
      RANKD_TRY(
          write_file(fmt::format("{}/pmix.{}.tool.{}", files.folder(), name, key), text, 0600));
  }
  return files;
}

Result<> ToolRendezvous::start_janitor() {
  FdPair pipe = RANKD_TRY(make_pipe());
  // A scheduler may send these signals to every process of a job.
  const char* script = R"(trap '' TERM USR1 USR2; read -r line; exec rm -rf -- "$0")";
  janitor_ = RANKD_TRY(spawn({.paths = {"/bin/sh"},
                              .argv = {"sh", "-c", script, folder()},
                              .environment = {"PATH=/usr/bin:/bin"},
                              .fds = {pipe.read.get()},
                              .group = SpawnRequest::Group::kOwnSession}));
  janitor_pipe_ = std::move(pipe.write);
  return {};
}

void ToolRendezvous::withdraw() const {
  remove_tree(folder());
  if (signal_pidfd(janitor_.pidfd, SIGKILL)) waitpid(janitor_.pid, nullptr, 0);
}

}  // namespace rankd
