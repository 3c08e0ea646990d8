#include "lib/launch/personal/tether.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <optional>
#include <set>

#include "lib/base/core/text.h"
#include "lib/base/core/version.h"
#include "lib/base/os/deadline.h"
#include "lib/base/os/environment.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/base/os/run_folders.h"
#include "lib/base/os/spawn.h"
#include "lib/client/cluster_client.h"
#include "lib/client/job_daemons.h"
#include "lib/launch/starter/host_survey.h"
#include "lib/launch/starter/starter_variables.h"
#include "lib/model/job/exit_status.h"
#include "lib/node/supervise/job_folder.h"
#include "lib/node/supervise/shepherd_contract.h"
#include "lib/service/config/config.h"

namespace rankd {
namespace {

constexpr std::string_view kLastLine = "\nend\n";
constexpr size_t kLongestSettings = 1 << 20;
constexpr int kSettingsLimitMs = 120'000;
constexpr int kTickMs = 500;
constexpr int kMostQuickRestarts = 10;
// What a cancelled job gets beyond its grace period, to deliver its last output.
constexpr int64_t kEndingLimitMs = 2'000;
constexpr int64_t kReportLimitMs = 1'000;
constexpr int64_t kNodeKillLimitMs = 10'000;

// The process groups of a shepherd's ranks.
std::vector<pid_t> find_ranks(const wire::JobFile& job) {
  std::vector<pid_t> ranks = list_processes();
  std::erase_if(ranks, [&](pid_t pid) {
    return read_process_state(pid).value_or(ProcessState()).parent != job.pid();
  });
  return ranks;
}

Result<TetherSettings> parse_settings(std::string_view text) {
  TetherSettings settings;
  std::string_view release;
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view key = line.substr(0, line.find(' '));
    const std::string value(trim(line.substr(key.size())));
    if (key == "rankd") release = trim(line.substr(key.size()));
    if (key == "address") settings.addresses.push_back(value);
    if (key == "port") settings.port = parse_number<uint16_t>(value).value_or(0);
    if (key == "authority") settings.authority += value + '\n';
    if (key == "certificate") settings.certificate += value + '\n';
    if (key == "key") settings.key += value + '\n';
  }
  if (release != version()) {
    return fail("this host has rankd {}, and the first host has {:.20}", version(), release);
  }
  return settings;
}

// Empty once stdin has ended.
std::string read_input() {
  std::array<char, 4096> block;
  const ssize_t count = read(STDIN_FILENO, block.data(), block.size());
  return {block.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))};
}

// Kills every descendant: this process is a subreaper, so each becomes its child in turn.
void kill_descendants() {
  for (Deadline deadline(kNodeKillLimitMs);;) {
    pid_t reaped = 0;
    while ((reaped = waitpid(-1, nullptr, WNOHANG)) > 0) {
    }
    if (reaped < 0) return;
    for (const pid_t pid : list_processes()) {
      if (read_process_state(pid).value_or(ProcessState()).parent == getpid()) kill(pid, SIGKILL);
    }
    if (!deadline.back_off()) return;
  }
}

class Tether {
 public:
  explicit Tether(TetherOptions options) : options_(std::move(options)) {}

  Result<> run() {
    const std::optional<TetherSettings> settings = RANKD_TRY(receive_settings());
    if (!settings) return {};
    const std::string controller =
        options_.socket.empty()
            ? RANKD_TRY(find_working_address(settings->addresses, settings->port))
            : fmt::format("127.0.0.1:{}", settings->port);
    RANKD_TRY(handle_signals());
    const TemporaryFolder made = RANKD_TRY(TemporaryFolder::make());
    folder_ = made.path;
    Result<> result = configure(*settings, controller);
    if (result) result = hold();
    leave();
    return result;
  }

 private:
  std::string config_path() const { return folder_ + "/rankd.toml"; }

  // Nothing if the release has come already.
  Result<std::optional<TetherSettings>> receive_settings() {
    std::string text;
    while (!text.contains(kLastLine) && !text.ends_with(kRelease)) {
      pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
      if (poll(&input, 1, kSettingsLimitMs) <= 0) return fail("no settings came on stdin");
      const std::string more = read_input();
      if (more.empty() && text.empty() && !options_.settings_file.empty()) {
        watches_file_ = true;
        return parse_settings(RANKD_TRY(read_file(options_.settings_file, kLongestSettings)));
      }
      if (more.empty() || text.size() > kLongestSettings) {
        return fail(
            "no settings came on stdin; the starter must pass it on, which ssh -n does not");
      }
      text += more;
    }
    if (text.ends_with(kRelease)) return std::nullopt;
    return parse_settings(text);
  }

  Result<> handle_signals() {
    sigset_t wanted;
    sigemptyset(&wanted);
    for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGTERM}) sigaddset(&wanted, signal);
    sigprocmask(SIG_BLOCK, &wanted, nullptr);
    signals_ = Fd(signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!signals_ || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) {
      return fail_errno("cannot watch processes");
    }
    std::signal(SIGCHLD, SIG_DFL);
    // Slurm sends a job's signals to every step. These are for ranks, and rankrun passes them on.
    for (const int signal : {SIGPIPE, SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
    return {};
  }

  Result<> configure(const TetherSettings& settings, const std::string& controller) {
    config_ = {.name = options_.name,
               .controllers = {controller},
               .listen = "[::]:0",
               .socket = options_.socket.empty() ? folder_ + "/rankd.sock" : options_.socket,
               .state_dir = folder_,
               .tls = {folder_ + "/authority.pem", folder_ + "/node.pem", folder_ + "/node.key"},
               .personal = true,
               .offer_cores = !options_.offers_no_cores};
    RANKD_TRY(write_file(config_.tls.authority, settings.authority, 0600));
    RANKD_TRY(write_file(config_.tls.certificate, settings.certificate, 0600));
    RANKD_TRY(write_file(config_.tls.key, settings.key, 0600));
    return write_file(config_path(), to_toml(config_), 0600);
  }

  // Reaps what has ended, and starts rankd unless it runs.
  Result<> tend_daemon() {
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (pid != daemon_) continue;
      daemon_ = 0;
      quick_restarts_ = settling_.remaining_ms() > 0 ? quick_restarts_ + 1 : 0;
      // It has said why, and would only say so again.
      if (WIFEXITED(status) && WEXITSTATUS(status) != 0) quick_restarts_ = kMostQuickRestarts;
    }
    if (daemon_ != 0) return {};
    if (quick_restarts_ >= kMostQuickRestarts) return fail("rankd does not stay up");
    Environment environment = Environment::of_this_process();
    environment.erase_if([](std::string_view name) {
      return name == "NOTIFY_SOCKET" || name.starts_with("WATCHDOG_");
    });
    if (options_.socket.empty())
      environment.set(kStarterVariables, starter_variable_names(environment));
    environment.set(kTetherVariable, std::to_string(getpid()));
    const std::string program = sibling_program("rankd");
    daemon_ = RANKD_TRY(spawn({.paths = {program},
                               .argv = {program, "--config", config_path()},
                               .environment = environment.entries(),
                               .fds = {-1, STDERR_FILENO, STDERR_FILENO},
                               .dies_with_parent = true}))
                  .pid;
    settling_ = Deadline(1'000);
    return {};
  }

  bool is_told_to_stop() const {
    bool stop = false;
    for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof(info)) > 0;) {
      stop |= info.ssi_signo != SIGCHLD;
    }
    return stop;
  }

  Result<> hold() {
    std::array<pollfd, 2> watched{{{.fd = watches_file_ ? -1 : STDIN_FILENO, .events = POLLIN},
                                   {.fd = signals_.get(), .events = POLLIN}}};
    while (true) {
      RANKD_TRY(tend_daemon());
      poll(watched.data(), watched.size(), kTickMs);
      if (is_told_to_stop()) return cancel_jobs();
      if (watches_file_) {
        if (access(options_.settings_file.c_str(), F_OK) != 0 && errno == ENOENT) return {};
      } else if (watched[0].revents != 0) {
        const std::string input = read_input();
        starter_is_gone_ = input.empty();
        if (starter_is_gone_ || input.contains(kRelease.front())) return {};
      }
    }
  }

  // The jobs whose end the controller has yet to acknowledge.
  std::vector<wire::JobFile> jobs() const {
    const std::string root = folder_ + "/jobs/";
    std::vector<wire::JobFile> found;
    for (const std::string& name : list_directory(root)) {
      if (auto job = JobFolder(root + name).read_job()) found.push_back(*std::move(job));
    }
    return found;
  }

  // The ranks get their grace period, unless the scheduler kills them first. The signal that we got
  // may have ended rankd too.
  Result<> cancel_jobs() {
    uint64_t longest_grace_ms = 0;
    for (const wire::JobFile& job : jobs())
      longest_grace_ms = std::max(longest_grace_ms, grace_ms(job.launch().spec().ending()));
    const Deadline for_controller(kEndingLimitMs);
    Deadline deadline(static_cast<int64_t>(longest_grace_ms) + 2 * kEndingLimitMs);
    std::set<uint64_t> cancelled;
    ClusterClient client(config_.socket, kReportLimitMs);
    while (!jobs().empty() && deadline.back_off()) {
      RANKD_TRY(tend_daemon());
      for (const wire::JobFile& job : jobs()) {
        wire::Request request;
        request.mutable_cancel_job()->set_job(job.launch().job());
        if (!cancelled.contains(job.launch().job()) && client.call(request))
          cancelled.insert(job.launch().job());
      }
      if (cancelled.empty() && for_controller.remaining_ms() == 0) return stop_ranks(deadline);
    }
    return {};
  }

  // For when the controller has gone, as it does when Slurm ends a batch script's processes.
  Result<> stop_ranks(Deadline& deadline) const {
    for (const wire::JobFile& job : jobs()) {
      for (const pid_t rank : find_ranks(job)) kill(-rank, SIGTERM);
    }
    const auto has_ended = [](const wire::JobFile& job) { return find_ranks(job).empty(); };
    while (!std::ranges::all_of(jobs(), has_ended) && deadline.back_off()) {
    }
    return {};
  }

  // While rankd lives, the controller hears of the ranks' loss without waiting for a silence.
  void report_loss() const {
    for (const wire::JobFile& job : jobs()) {
      const std::optional<ProcessState> shepherd = read_process_state(job.pid());
      if (shepherd && shepherd->start_ticks == job.start_ticks()) kill(job.pid(), SIGKILL);
    }
    for (Deadline deadline(kReportLimitMs);
         daemon_ != 0 && !jobs().empty() && deadline.back_off();) {
    }
  }

  void leave() const {
    // The controller sees for itself that a starter has gone. If the ranks were reported first, it
    // would give their cores to new jobs.
    if (!starter_is_gone_) report_loss();
    kill_descendants();
    for (const wire::JobFile& job : jobs()) remove_tree(job.launch().scratch());
    unlink(config_.socket.c_str());
    remove_tree(folder_);
  }

  TetherOptions options_;
  bool watches_file_ = false;
  bool starter_is_gone_ = false;
  Fd signals_;
  std::string folder_;
  NodeConfig config_;
  // 0 while there is none.
  pid_t daemon_ = 0;
  Deadline settling_{0};
  int quick_restarts_ = 0;
};

}  // namespace

std::string TetherSettings::to_text() const {
  std::string text = fmt::format("rankd {}\nport {}", version(), port);
  for (const std::string& address : addresses) text += "\naddress " + address;
  const auto add_lines = [&](std::string_view name, std::string_view pem) {
    for (const std::string_view line : split(trim(pem), '\n')) {
      text += fmt::format("\n{} {}", name, line);
    }
  };
  add_lines("authority", authority);
  add_lines("certificate", certificate);
  add_lines("key", key);
  return text.append(kLastLine);
}

Result<> hold_tether(TetherOptions options) {
  if (options.name.empty()) {
    options.name = Environment::of_this_process().get("SLURMD_NODENAME").value_or(host_name());
  }
  return within(options.name, Tether(options).run());
}

}  // namespace rankd
