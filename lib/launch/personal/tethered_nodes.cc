#include "lib/launch/personal/tethered_nodes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <set>

#include "lib/base/core/text.h"
#include "lib/base/os/deadline.h"
#include "lib/base/os/files.h"
#include "lib/client/cluster_client.h"
#include "lib/client/job_daemons.h"
#include "lib/launch/personal/daemon_process.h"
#include "lib/launch/personal/personal_cluster.h"
#include "lib/launch/starter/start_report.h"
#include "lib/launch/starter/starter_variables.h"
#include "lib/net/certs/certificate_folder.h"

namespace rankd {
namespace {

constexpr int64_t kListLimitMs = 1'000;
constexpr int64_t kReleaseLimitMs = 5'000;
constexpr int64_t kSignalLimitMs = 1'000;

// Fails unless the FIFO has a reader.
Result<Fd> open_input(const std::string& path) { return open_file(path, O_WRONLY | O_NONBLOCK); }

// A starter that has gone, or does not read, needs no more.
void offer(const Fd& input, std::string_view text) {
  std::ignore = write(input.get(), text.data(), text.size());
}

bool await_event(int fd, short events, const Deadline& deadline) {
  pollfd watched{.fd = fd, .events = events};
  return poll(&watched, 1, deadline.remaining_ms()) > 0;
}

}  // namespace

TetheredNodes::TetheredNodes(std::string cluster)
    : cluster_(std::move(cluster)), folder_(tethers_folder(cluster_)) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  raise_open_file_limit();
}

Result<size_t> TetheredNodes::start_missing(const HostSurvey& survey,
                                            const std::vector<std::string>& rsh) {
  RANKD_TRY(start_timeout());
  RANKD_TRY(make_directories(folder_, 0700));
  Environment own = Environment::of_this_process();
  own.set(kClusterVariable, cluster_);
  const std::unique_ptr<Starter> starter = Starter::choose(rsh, own);
  environment_ = starter->environment();
  list_forwarded_variables(environment_);
  const std::string rankctl = sibling_program("rankctl");

  std::vector<std::string> missing;
  std::ranges::copy_if(survey.remote, std::back_inserter(missing),
                       [&](const std::string& host) { return !has_starter(host); });
  std::vector<std::string> tether{rankctl, kTetherCommand};
  if (!starter->passes_input() && !missing.empty()) {
    const std::string chosen = RANKD_TRY(choose_settings_file());
    tether.insert(tether.end(), {"--settings", chosen});
    deferred_ = RANKD_TRY(starter->commands({missing, survey.logins, tether}));
  } else {
    for (const StarterCommand& command :
         RANKD_TRY(starter->commands({missing, survey.logins, tether}))) {
      RANKD_TRY(start(command, environment_));
    }
  }
  if (has_starter(survey.local)) return missing.size();
  tether = {rankctl, kTetherCommand, "--name", survey.local, "--socket", personal_socket(cluster_)};
  if (!survey.local_is_listed) tether.emplace_back("--no-cores");
  RANKD_TRY(start({{survey.local}, tether}, own));
  return missing.size() + 1;
}

Result<> TetheredNodes::start(const StarterCommand& command, const Environment& environment) {
  const std::string& first = command.hosts.front();
  const std::string fifo = input_of(first);
  for (const std::string& host : command.hosts) unlink(input_of(host).c_str());
  if (mkfifo(fifo.c_str(), 0600) != 0) return fail_errno("cannot make {}", fifo);
  // A starter that holds both ends never sees the end of its input.
  const Fd both_ends = RANKD_TRY(open_file(fifo, O_RDWR));
  const Fd log = RANKD_TRY(open_file(log_of(first), O_WRONLY | O_CREAT | O_APPEND));
  for (const std::string& host : std::span(command.hosts).subspan(1)) {
    // A log from an earlier run stays.
    std::ignore = symlink((first + ".log").c_str(), log_of(host).c_str());
    if (link(fifo.c_str(), input_of(host).c_str()) != 0) return fail_errno("cannot link {}", fifo);
  }
  auto starter_input = RANKD_TRY(open_input(fifo));

  Started started{.hosts = command.hosts,
                  .program = command.argv.front(),
                  .input = std::move(starter_input),
                  .log_offset = static_cast<size_t>(lseek(log.get(), 0, SEEK_END))};
  started.child = RANKD_TRY(run_starter(command, environment, both_ends.get(), log.get()));
  started_.push_back(std::move(started));
  return {};
}

Result<std::string> TetheredNodes::choose_settings_file() {
  std::array<char, PATH_MAX> earlier{};
  if (readlink(settings_link().c_str(), earlier.data(), earlier.size() - 1) > 0) {
    return settings_file_ = earlier.data();
  }
  settings_file_ = RANKD_TRY(choose_shared_file());
  if (symlink(settings_file_.c_str(), settings_link().c_str()) != 0) {
    return fail_errno("cannot make {}", settings_link());
  }
  return settings_file_;
}

Result<> TetheredNodes::send_settings(const HostSurvey& survey) {
  const CertificateFolder issuer = RANKD_TRY(CertificateFolder::open(cluster_ + "/certs"));
  const TlsFiles tls = RANKD_TRY(issuer.issue({CertificateRole::kNode, "*"}, kPersonalDays,
                                              CertificateFolder::IfPresent::kKeep));
  const std::string address = RANKD_TRY(read_file(cluster_ + "/controller/address"));
  const std::string authority = RANKD_TRY(read_file(tls.authority));
  const std::string certificate = RANKD_TRY(read_file(tls.certificate));
  const std::string key = RANKD_TRY(read_file(tls.key));
  const std::string text =
      TetherSettings{.addresses = survey.addresses,
                     .port = parse_address(trim(address)).value_or(Address()).port,
                     .authority = authority,
                     .certificate = certificate,
                     .key = key}
          .to_text();
  if (!settings_file_.empty()) RANKD_TRY(replace_file(settings_file_, text));
  for (const StarterCommand& command : std::exchange(deferred_, {}))
    RANKD_TRY(start(command, environment_));
  // An empty pipe has room for it.
  for (const Started& started : started_) offer(started.input, text);
  return {};
}

std::vector<std::string> TetheredNodes::find_absent(const HostSurvey& survey) {
  const Result<v1::ListNodesResponse> listing =
      ClusterClient(personal_socket(cluster_), kListLimitMs).list_nodes();
  if (!listing) return {survey.local};
  std::set<std::string> up;
  for (const v1::Node& node : listing->nodes()) {
    if (node.state() == v1::NODE_STATE_UP) up.insert(node.name());
  }
  for (Started& started : started_) {
    started.joined = std::ranges::any_of(started.hosts, [&](auto& at) { return up.contains(at); });
  }
  std::vector<std::string> absent;
  std::ranges::copy_if(survey.remote, std::back_inserter(absent),
                       [&](const std::string& host) { return !up.contains(host); });
  return absent;
}

Result<> TetheredNodes::check_starters(int pause_ms) const {
  std::vector<pollfd> watched;
  watched.reserve(started_.size());
  for (const Started& started : started_) {
    watched.push_back({.fd = started.child.pidfd.get(), .events = POLLIN});
  }
  poll(watched.data(), watched.size(), pause_ms);
  for (size_t at = 0; at < started_.size(); ++at) {
    if (watched[at].revents == 0) continue;
    const Started& started = started_[at];
    siginfo_t status{};
    waitid(P_PID, started.child.pid, &status, WEXITED | WNOWAIT);
    return cannot_start_on(started.hosts, describe_starter_exit(started.program, status) +
                                              last_words_of(started.hosts.front()));
  }
  return {};
}

// The end of what a host's starter has said in this run, to follow a message.
std::string TetheredNodes::last_words_of(const std::string& host) const {
  const auto started = std::ranges::find_if(
      started_, [&](const Started& each) { return std::ranges::count(each.hosts, host) > 0; });
  if (started == started_.end()) return "; see " + log_of(host);
  const std::string log = read_file(log_of(started->hosts.front())).value_or("");
  return last_words(std::string_view(log).substr(std::min(started->log_offset, log.size())));
}

Result<> TetheredNodes::join(const HostSurvey& survey, const Notice& notice) {
  RANKD_TRY(send_settings(survey));
  const std::chrono::seconds limit = RANKD_TRY(start_timeout());
  const Deadline until_notice(kStartNoticeDelay.count());
  Deadline until_deadline(0);
  bool noticed = false;
  for (std::vector<std::string> before;;) {
    const std::vector<std::string> absent = find_absent(survey);
    if (absent.empty()) return {};
    if (std::exchange(before, absent) != absent) until_deadline = Deadline(limit.count() * 1000);
    if (until_deadline.remaining_ms() == 0)
      return no_answer_from(absent, limit, last_words_of(absent.front()));
    if (until_notice.remaining_ms() == 0 && absent.front() != survey.local &&
        !std::exchange(noticed, true)) {
      notice(still_waiting_for(absent, last_words_of(absent.front())));
    }
    // Nothing announces a node, and a listing costs more the more there are.
    const int pause_ms = noticed ? 100 : 5 + static_cast<int>(survey.remote.size() / 10);
    RANKD_TRY(check_starters(pause_ms));
  }
}

bool TetheredNodes::has_starter(const std::string& host) const {
  return open_input(input_of(host)).has_value();
}

void TetheredNodes::remove_settings_file() const {
  std::array<char, PATH_MAX> path{};
  if (readlink(settings_link().c_str(), path.data(), path.size() - 1) > 0) unlink(path.data());
  unlink(settings_link().c_str());
}

void TetheredNodes::release_started() {
  for (Started& started : started_) offer(std::exchange(started.input, Fd()), kRelease);
  // A starter that has got nowhere may be stuck on a silent host.
  const Deadline for_joined(kReleaseLimitMs);
  const Deadline for_others(kSignalLimitMs);
  for (const Started& started : started_) {
    await_event(started.child.pidfd.get(), POLLIN, started.joined ? for_joined : for_others);
  }
  // None has been reaped, so each pid still names its starter's process group.
  for (const int signal : {SIGTERM, SIGKILL}) {
    for (const Started& started : started_) kill(-started.child.pid, signal);
    const Deadline deadline(kSignalLimitMs);
    for (const Started& started : started_)
      await_event(started.child.pidfd.get(), POLLIN, deadline);
  }
  for (const Started& started : std::exchange(started_, {})) {
    waitpid(started.child.pid, nullptr, WNOHANG);
  }
}

void TetheredNodes::release_all() const {
  remove_settings_file();
  std::vector<Fd> inputs;
  for (const std::string& name : list_directory(folder_)) {
    if (!name.ends_with(".in")) continue;
    const std::string fifo = folder_ + "/" + name;
    if (Result<Fd> input = open_input(fifo))
      offer(inputs.emplace_back(*std::move(input)), kRelease);
    unlink(fifo.c_str());
  }
  // A pipe with no reader left reports an error.
  const Deadline deadline(kReleaseLimitMs);
  for (const Fd& input : inputs) await_event(input.get(), 0, deadline);
}

}  // namespace rankd
