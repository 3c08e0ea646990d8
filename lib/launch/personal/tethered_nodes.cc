#include "lib/launch/personal/tethered_nodes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "lib/base/os/deadline.h"
#include "lib/base/os/files.h"
#include "lib/client/tether_files.h"
#include "lib/launch/personal/daemon_process.h"
#include "lib/launch/personal/keeper.h"

namespace rankd {
namespace {

constexpr std::string_view kRelease = "!\n";
constexpr int64_t kReleaseLimitMs = 5'000;

// Fails unless the FIFO has a reader.
Result<Fd> open_fifo(const std::string& path) { return open_file(path, O_WRONLY | O_NONBLOCK); }

// An order to start the hosts of the survey that have no tether.
wire::ToKeeper order_for_missing(const std::string& cluster, const HostSurvey& survey,
                                 const std::vector<std::string>& rsh, const HostAccess& access) {
  const auto is_missing = [&](const std::string& host) {
    return !open_fifo(tether_input(cluster, host));
  };
  wire::ToKeeper order;
  wire::ToKeeper::Start& start = *order.mutable_start();
  start.set_cluster(cluster);
  for (const std::string& host : survey.remote) {
    if (is_missing(host)) start.add_hosts(with_login(host, survey.logins.find(host)));
  }
  for (const std::string& word : rsh) start.add_rsh(word);
  for (const std::string& word : access.to_words()) start.add_access(word);
  if (is_missing(survey.local)) start.set_local(survey.local);
  start.set_local_offers_cores(survey.local_is_listed);
  for (const std::string& address : survey.addresses) start.add_addresses(address);
  return order;
}

}  // namespace

NewTethers::~NewTethers() {
  connection_.reset();
  while (keeper_ != 0 && waitpid(keeper_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

Result<size_t> NewTethers::start(const std::string& cluster, const HostSurvey& survey,
                                 const std::vector<std::string>& rsh, const HostAccess& access,
                                 const Notice& notice) {
  const wire::ToKeeper order = order_for_missing(cluster, survey, rsh, access);
  const size_t count = order.start().hosts().size() + (order.start().local().empty() ? 0 : 1);
  if (count > 0) RANKD_TRY(await_keeper(RANKD_TRY(spawn_keeper(cluster)), order, notice));
  return count;
}

Result<Fd> NewTethers::spawn_keeper(const std::string& cluster) {
  RANKD_TRY(make_directories(tethers_folder(cluster), 0700));
  Environment environment = Environment::of_this_process();
  environment.set(kClusterVariable, cluster);
  FdPair sockets = RANKD_TRY(make_socket_pair());
  // The keeper must not hold this process's stdout, whose end a shell may be waiting for.
  const Fd null = RANKD_TRY(open_file("/dev/null", O_WRONLY));
  const std::string program = sibling_program("rankctl");
  keeper_ = RANKD_TRY(spawn({.paths = {program},
                             .argv = {program, kKeeperCommand},
                             .environment = environment.entries(),
                             .directory = ".",
                             .fds = {sockets.write.get(), null.get(), null.get()},
                             .group = SpawnRequest::Group::kOwnSession}))
                .pid;
  return std::move(sockets.read);
}

Result<> NewTethers::await_keeper(Fd socket, const wire::ToKeeper& order, const Notice& notice) {
  const auto conclude = [this](Result<> outcome) {
    if (!outcome_) outcome_ = std::move(outcome);
    loop_.stop();
  };
  const auto on_frame = [conclude, notice](std::string_view frame) {
    wire::FromKeeper message;
    if (!decode_message(message, frame)) return;
    if (message.has_notice()) notice(message.notice());
    if (message.has_ready()) conclude({});
    if (message.has_failure()) conclude(fail_as(ErrorKind::kUnavailable, "{}", message.failure()));
  };
  const auto on_close = [conclude] {
    conclude(fail_as(ErrorKind::kSystem, "the keeper ended before it had started the hosts"));
  };
  connection_.emplace(loop_, std::move(socket), Connection::Callbacks{on_frame, on_close});
  connection_->send(order);
  loop_.run();
  return outcome_.value_or(fail("the start of the hosts was interrupted"));
}

void NewTethers::keep() {
  if (std::exchange(keeper_, 0) == 0) return;
  wire::ToKeeper order;
  order.set_stay(true);
  // The keeper has read all that came before, so the socket takes this at once.
  connection_->send(order);
}

void release_tethers(const std::string& cluster) {
  std::signal(SIGPIPE, SIG_IGN);
  raise_open_file_limit();
  const std::string folder = tethers_folder(cluster);
  std::vector<Fd> fifos;
  for (const std::string& name : list_directory(folder)) {
    const std::string path = fmt::format("{}/{}", folder, name);
    if (name.ends_with(".in")) {
      if (Result<Fd> fifo = open_fifo(path)) fifos.push_back(*std::move(fifo));
      unlink(path.c_str());
    } else if (name.starts_with(kInvitationLink) && !name.ends_with(".log")) {
      std::error_code ignored;
      unlink(std::filesystem::read_symlink(path, ignored).c_str());
      unlink(path.c_str());
    }
  }
  // A reader that has gone meanwhile, or does not read, needs no more.
  for (const Fd& fifo : fifos) std::ignore = write(fifo.get(), kRelease.data(), kRelease.size());
  const Deadline deadline(kReleaseLimitMs);
  for (const Fd& fifo : fifos) {
    // A FIFO with no reader left reports an error.
    pollfd watched{.fd = fifo.get()};
    poll(&watched, 1, deadline.remaining_ms());
  }
}

}  // namespace rankd
