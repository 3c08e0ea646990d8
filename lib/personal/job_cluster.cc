#include "lib/personal/job_cluster.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "lib/base/text.h"
#include "lib/certs/certificate_folder.h"
#include "lib/cluster/job_daemons.h"
#include "lib/os/deadline.h"
#include "lib/os/files.h"
#include "lib/os/surroundings.h"
#include "lib/personal/daemon_process.h"
#include "lib/personal/tethered_nodes.h"
#include "lib/sets/host_list.h"

namespace rankd {
namespace {

constexpr int64_t kControllerLimitMs = 60'000;
constexpr int kMostRestarts = 20;

void tell(std::string_view kind, std::string text) {
  std::ranges::replace(text, '\n', ' ');
  write_all(STDOUT_FILENO, fmt::format("{}{}\n", kind, text));
}

bool is_readable(int fd, int wait_ms) {
  pollfd watched{.fd = fd, .events = POLLIN};
  return poll(&watched, 1, wait_ms) > 0;
}

class JobCluster {
 public:
  explicit JobCluster(const std::string& folder)
      : files_{"rankctld", folder}, nodes_(folder, TetheredNodes::Life::kOneJob) {}
  JobCluster(const JobCluster&) = delete;

  ~JobCluster() {
    nodes_.release_started();
    if (controller_.pid != 0) {
      kill(controller_.pid, SIGKILL);
      waitpid(controller_.pid, nullptr, 0);
    }
    remove_tree(files_.folder);
  }

  Result<> serve(const HostSurvey& survey, const std::vector<std::string>& rsh, bool verbose) {
    if (verbose) nodes_.announce_commands(std::bind_front(tell, kNoticeLine));
    // The starters are the slowest, so they go first.
    RANKD_TRY(nodes_.start_missing(survey, rsh));
    RANKD_TRY(start_controller());
    RANKD_TRY(nodes_.join(survey, std::bind_front(tell, kNoticeLine), STDIN_FILENO));
    tell(kReadyLine, personal_socket(files_.folder));
    return hold(survey);
  }

 private:
  // A scheduler's signal to the whole job ends the controller too, and then the job needs it most.
  Result<> hold(const HostSurvey& survey) {
    for (int restarts = 0; restarts < kMostRestarts && nodes_.has_starter(survey.local);) {
      std::array<pollfd, 2> watched{{{.fd = STDIN_FILENO, .events = POLLIN},
                                     {.fd = controller_.pidfd.get(), .events = POLLIN}}};
      poll(watched.data(), watched.size(), kHeartbeatMs);
      if (watched[0].revents != 0) return {};
      nodes_.send_heartbeat();
      if (watched[1].revents == 0) continue;
      waitpid(std::exchange(controller_.pid, 0), nullptr, 0);
      ++restarts;
      RANKD_TRY(start_controller());
    }
    return fail("the daemons on {} do not stay up", survey.local);
  }

  // After the first time it takes the port that the nodes know.
  Result<> start_controller() {
    const CertificateFolder issuer = RANKD_TRY(CertificateFolder::open(files_.folder + "/certs"));
    const std::string address_file = files_.folder + "/controller/address";
    const TlsFiles tls =
        RANKD_TRY(issuer.issue({CertificateRole::kController, "localhost"}, kPersonalDays,
                               CertificateFolder::IfPresent::kKeep));
    const ControllerConfig config{
        .listen = std::string(trim(read_file(address_file).value_or("[::]:0"))),
        .state_dir = files_.folder + "/controller",
        .tls = tls,
        .personal = true,
        .allow_root = true};
    RANKD_TRY(write_file(files_.config(), to_toml(config), 0600));
    const Fd log = RANKD_TRY(open_file(files_.log(), O_WRONLY | O_CREAT | O_APPEND));
    Environment environment = Environment::of_this_process();
    environment.erase_if([](std::string_view name) { return name == "NOTIFY_SOCKET"; });
    environment.set(kOneJobVariable, std::to_string(launcher_));
    const std::string program = sibling_program(files_.program);
    controller_ = RANKD_TRY(spawn({.paths = {program},
                                   .argv = {program, "--config", files_.config()},
                                   .environment = environment.entries(),
                                   .fds = {-1, log.get(), log.get()},
                                   .dies_with_parent = true}));

    const Deadline deadline(kControllerLimitMs);
    while (access(address_file.c_str(), F_OK) != 0) {
      if (is_readable(controller_.pidfd.get(), 2) || deadline.remaining_ms() == 0) {
        return fail("rankctld did not start: {}", trim(read_file(files_.log()).value_or("")));
      }
    }
    return {};
  }

  // rankrun has started this process.
  pid_t launcher_ = getppid();
  DaemonFiles files_;
  TetheredNodes nodes_;
  Child controller_;
};

Result<> serve(const ClusterShape& shape, bool verbose) {
  const HostSurvey survey =
      RANKD_TRY(survey_hosts(RANKD_TRY(expand_host_list(shape.hosts.value_or("")))));
  // A scheduler may signal every process of the job. Cleaning up is still ours, after rankrun.
  for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
  return JobCluster(RANKD_TRY(make_temporary_folder())).serve(survey, shape.rsh, verbose);
}

}  // namespace

bool serve_job(const ClusterShape& shape, bool verbose) {
  const Result<> served = serve(shape, verbose);
  if (!served) tell(kFailedLine, served.error().message);
  return served.has_value();
}

}  // namespace rankd
