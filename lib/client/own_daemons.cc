#include "lib/client/own_daemons.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/base/sets/host_list.h"
#include "lib/base/sets/host_name.h"
#include "lib/client/job_daemons.h"
#include "lib/model/formats/scheduler.h"
#include "lib/model/placement/planner.h"

namespace rankd {

bool OwnDaemons::are_needed(const v1::JobSpec& spec, const Environment& environment) {
  if (!spec.placement().within_parent() && is_beside_slurm_job(environment)) return true;
  return !std::ranges::all_of(named_hosts(spec), [here = host_name()](const std::string& host) {
    return is_loopback_name(host) || is_same_host(host, here);
  });
}

Result<std::unique_ptr<OwnDaemons>> OwnDaemons::start(Loop& loop, Request request) {
  std::vector<std::string> hosts = named_hosts(request.spec);
  for (std::string& host : hosts) host = with_login(host, request.logins.find(host));
  // A job with a short time limit should not wait longer than that for a silent host.
  const uint64_t limit_seconds = (request.spec.ending().timeout_ms() + 999) / 1000;
  if (limit_seconds != 0 && limit_seconds < kDefaultStartTimeoutSeconds) {
    request.environment.set_default(kStartTimeoutVariable, std::to_string(limit_seconds));
  }
  const std::string program = sibling_program(kProxyProgram);
  std::vector<std::string> argv{program, kLeadCommand};
  if (request.verbose) argv.emplace_back(kVerboseOption);
  if (needs_gpus(request.spec)) argv.emplace_back(kGpusOption);
  if (needs_nics(request.spec)) argv.emplace_back(kNicsOption);
  if (request.silence_limit_ms != 0)
    argv.push_back(fmt::format("{}{}", kSilenceLimitOption, request.silence_limit_ms));
  for (const std::string& word : request.access.to_words())
    argv.push_back(std::string(kAccessOption) + word);
  argv.push_back(compress_host_list(hosts));
  argv.insert(argv.end(), request.rsh.begin(), request.rsh.end());
  FdPair line = RANKD_TRY(make_socket_pair());
  Child keeper = RANKD_TRY(spawn({.paths = {program},
                                  .argv = std::move(argv),
                                  .environment = request.environment.entries(),
                                  .directory = ".",
                                  .fds = {line.write.get(), line.write.get(), STDERR_FILENO},
                                  .group = SpawnRequest::Group::kOwnSession}));
  line.write = Fd();
  auto daemons = std::make_unique<OwnDaemons>(std::move(keeper), std::move(line.read));
  RANKD_TRY(daemons->await_ready(loop, request.notice));
  return daemons;
}

OwnDaemons::~OwnDaemons() {
  line_ = Fd();
  while (waitpid(keeper_.pid, nullptr, 0) < 0 && errno == EINTR) {
  }
  // The socket's folder is left behind if the proxy was killed.
  if (!socket_.empty()) remove_tree(socket_.substr(0, socket_.rfind('/')));
}

void OwnDaemons::watch(Loop& loop, Task on_gone) {
  keeper_exit_.emplace(loop, keeper_.pidfd.release_fd(),
                       [this, on_gone = std::move(on_gone)]() mutable {
                         on_gone();
                         keeper_exit_.reset();
                       });
}

Result<> OwnDaemons::await_ready(Loop& loop, const Notice& notice) {
  std::optional<Result<>> outcome;
  std::string line;
  const FdWatch watch(loop, line_.get(), [&] {
    char letter = 0;
    ssize_t count = 0;
    while ((count = read(line_.get(), &letter, 1)) == 1 && letter != '\n') line += letter;
    if (outcome || (count < 0 && errno == EAGAIN)) return;
    const std::string text = line.substr(line.find(' ') + 1);
    if (count != 1) {
      outcome = fail_as(ErrorKind::kSystem, "{} ended before it had started the job's daemons",
                        kProxyProgram);
    } else if (line.starts_with(kFailedLine)) {
      outcome = fail_as(ErrorKind::kUnavailable, "{}", text);
    } else if (line.starts_with(kReadyLine)) {
      socket_ = text;
      outcome.emplace();
    } else {
      notice(text);
    }
    line.clear();
    if (outcome) loop.stop();
  });
  loop.run();
  return outcome.value_or(fail("the start of the job's daemons was interrupted"));
}

}  // namespace rankd
