#include "lib/node/supervise/shepherd_process.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "lib/base/loop/worker.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/environment.h"
#include "lib/base/os/files.h"
#include "lib/base/os/run_folders.h"
#include "lib/base/os/signals.h"
#include "lib/base/os/spawn.h"
#include "lib/base/os/surroundings.h"
#include "lib/base/os/unix_socket.h"
#include "lib/net/channel/pending_requests.h"
#include "lib/node/supervise/job_cgroup.h"
#include "lib/node/supervise/shepherd_contract.h"

namespace rankd {
namespace {

// Channels send again what is dropped, so a shepherd that does not read costs no more than this.
constexpr size_t kMostUnsentBytes = 32 << 20;
// Answers cannot be dropped, so a shepherd that leaves this much unread is killed.
constexpr size_t kMostUnreadAnswerBytes = 256 << 20;
constexpr int kMostPollsForReports = 100;
// A cleaner runs as the job's user, who could suspend it to keep the job's cores.
constexpr std::chrono::seconds kCleanerLimit(10);
// A tracer can keep a process that has been killed from ending.
constexpr std::chrono::seconds kKillLimit(5);
constexpr std::chrono::seconds kRetireLimit(1);

Result<Child> start_program(std::vector<std::string> argv, const Environment& environment,
                            const std::vector<int>& extra_fds) {
  const Fd null = RANKD_TRY(open_file("/dev/null", O_RDWR));
  // A job's user must not hold the daemon's log.
  const int errors = std::ranges::count(argv, "--user") > 0 ? null.get() : STDERR_FILENO;
  SpawnRequest request{.paths = {argv.front()},
                       .argv = std::move(argv),
                       .environment = environment.entries(),
                       .fds = {null.get(), null.get(), errors},
                       .group = SpawnRequest::Group::kOwnSession};
  request.fds.insert(request.fds.end(), extra_fds.begin(), extra_fds.end());
  return spawn(std::move(request));
}

// `fds` holds the shepherd's descriptors from kShepherdListenerFd on.
void pass_inherited_descriptors(std::vector<std::string>& argv, std::vector<int>& fds) {
  static const std::vector<int> kInherited = inherited_descriptors();
  if (kInherited.empty()) return;
  argv.insert(argv.end(), {"--inherited", fmt::to_string(fmt::join(kInherited, ","))});
  fds.resize(kShepherdFirstInheritedFd - kShepherdListenerFd, -1);
  fds.insert(fds.end(), kInherited.begin(), kInherited.end());
}

// A child's pid is its own until it is reaped. One that is being traced cannot be reaped, even when
// it is dead, until its tracer lets go.
std::string reap_child(pid_t pid) {
  siginfo_t info{};
  if (waitid(P_PID, pid, &info, WEXITED | WNOHANG) != 0) return "is gone";
  if (info.si_pid == 0) {
    run_on_own_thread([pid] { waitpid(pid, nullptr, 0); });
    return "is gone";
  }
  return info.si_code == CLD_EXITED ? fmt::format("exited with code {}", info.si_status)
                                    : "was killed by " + signal_name(info.si_status);
}

bool wait_for_exit(const Pidfd& pidfd, int limit_ms) {
  pollfd ended{.fd = pidfd.get(), .events = POLLIN};
  return poll(&ended, 1, limit_ms) > 0;
}

// Empty if the process is gone, or its pid has passed to another.
Pidfd find_process(const wire::JobFile& job) {
  if (job.boot_id() != boot_id()) return {};
  return Pidfd::open(job.pid(), job.start_ticks()).value_or(Pidfd());
}

}  // namespace

ShepherdProcess::Watched::Watched(Loop& loop, Pidfd process, std::optional<pid_t> pid, Task on_exit)
    : pidfd(std::move(process)), child(pid), exit(loop, pidfd.get(), std::move(on_exit)) {}

std::string ShepherdProcess::Watched::reap() const {
  return child ? reap_child(*child) : "is gone";
}

bool ShepherdProcess::Watched::has_exited() const {
  siginfo_t info{};
  return child && waitid(P_PID, *child, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
         info.si_code == CLD_EXITED;
}

ShepherdProcess::ShepherdProcess(Loop& loop, JobFolder folder, Credentials user)
    : loop_(loop),
      folder_(std::move(folder)),
      user_(std::move(user)),
      exit_found_(loop, [this] { handle_exit(); }),
      retire_limit_(loop, [this] { kill(); }),
      cleaner_limit_(loop, [this] { kill_cleaner(); }),
      cleaner_found_(loop, [this] { end_cleaner(); }),
      cgroup_poll_(loop, [this] { empty_cgroup(); }) {}

std::vector<std::string> ShepherdProcess::command(const char* mode) const {
  std::vector<std::string> argv{sibling_program(kShepherdProgram), mode, folder_.path()};
  if (geteuid() == 0 && user_ != Credentials::of_this_process()) {
    std::string user = fmt::format("{}:{}:", user_.uid, user_.gid);
    for (const gid_t group : user_.groups) user += fmt::format("{},", group);
    argv.insert(argv.end(), {"--user", user});
  }
  return argv;
}

Result<std::unique_ptr<ShepherdProcess>> ShepherdProcess::start(Loop& loop, const Options& options,
                                                                const Credentials& user) {
  RANKD_TRY(check_open_file_limit());
  const std::string name = choose_run_folder("");
  std::unique_ptr<ShepherdProcess> self(
      new ShepherdProcess(loop, JobFolder(options.folder_root + name), user));
  self->serves_daemon_ = options.parent == ShepherdParent::kDaemon;
  const auto bring_up = [&]() -> Result<> {
    JobFolder::Files files = RANKD_TRY(self->folder_.create(user));
    if (!self->serves_daemon_) self->folder_lock_ = std::move(files.lock);
    std::vector<std::string> argv = self->command(serve_mode(options.parent));
    argv.insert(argv.end(), {"--host", options.host});
    if (!options.cgroup_root.empty()) {
      const std::string cgroup = RANKD_TRY(make_job_cgroup(options.cgroup_root, user.uid, name));
      self->job_.set_cgroup(cgroup);
      argv.insert(argv.end(), {"--cgroup", cgroup});
    }
    std::vector<int> fds{files.listener.get(), files.journal.get(), files.spool.get()};
    FdPair handshake;
    if (options.handshake) {
      handshake = RANKD_TRY(make_socket_pair());
      fds.push_back(handshake.read.get());
      argv.insert(argv.end(), {"--handshake", "yes"});
      self->handshake_.emplace(loop, std::move(handshake.write),
                               [raw = self.get()] { raw->handle_readiness(); });
      self->handshake_->wait_for(false, false);
      self->may_have_become_user_ = false;
    }
    if (options.parent == ShepherdParent::kRankrun) pass_inherited_descriptors(argv, fds);
    if (!options.pam_service.empty()) {
      if (access(argv.front().c_str(), X_OK) != 0) return fail_errno("cannot run {}", argv.front());
      self->passes_pam_ = true;
      argv.insert(argv.begin(),
                  {sibling_program(kPamProgram), options.pam_service, std::to_string(user.uid)});
    }
    // We connect before the shepherd starts, so that it notices our death at any moment.
    self->connect(RANKD_TRY(connect_unix(self->folder_.socket_path())));
    Child child = RANKD_TRY(start_program(std::move(argv), shepherd_environment(), fds));
    self->job_.set_pid(child.pid);
    self->job_.set_boot_id(boot_id());
    self->job_.set_start_ticks(read_process_state(child.pid).value_or(ProcessState()).start_ticks);
    self->process_.emplace(loop, std::move(child.pidfd), child.pid,
                           [raw = self.get()] { raw->handle_exit(); });
    return {};
  };
  if (const Result<> started = bring_up(); !started) {
    self->discard()();
    return Failure(started.error());
  }
  return self;
}

Result<std::unique_ptr<ShepherdProcess>> ShepherdProcess::adopt(Loop& loop, const JobFolder& folder,
                                                                int64_t deadline_ns) {
  Result<wire::JobFile> job = folder.read_job();
  if (!job && job.error().kind != ErrorKind::kNotFound) return Failure(job.error());
  Pidfd pidfd = job ? find_process(*job) : Pidfd();
  // The earlier daemon died while it sent the launch. The shepherd either has the whole launch and
  // begins, or sees the connection close and exits.
  while (pidfd && !folder.has_begun() && !wait_for_exit(pidfd, 5)) {
    if (monotonic_ns() < deadline_ns) continue;
    signal_pidfd(pidfd, SIGKILL);
    wait_for_exit(pidfd, 20);
    break;
  }
  if (!job || (job->boot_id() == boot_id() && !folder.has_begun())) {
    folder.forget_job();
    run_on_own_thread([folder] { folder.remove(); });
    return nullptr;
  }

  std::unique_ptr<ShepherdProcess> self(
      new ShepherdProcess(loop, folder, credentials_of(job->launch().owner())));
  self->job_ = *std::move(job);
  if (!pidfd) {
    self->exit_found_.start({});
    return self;
  }
  self->process_.emplace(loop, std::move(pidfd), std::nullopt,
                         [raw = self.get()] { raw->handle_exit(); });
  if (Result<Fd> socket = connect_unix(folder.socket_path())) self->connect(*std::move(socket));
  return self;
}

void ShepherdProcess::dismiss(const JobFolder& folder) {
  if (const Result<Fd> socket = connect_unix(folder.socket_path())) {
    wire::ToShepherd message;
    message.mutable_order()->mutable_stop()->set_signal(SIGKILL);
    message.mutable_order()->mutable_stop()->set_discard_output(true);
    pollfd closed{.fd = socket->get(), .events = POLLRDHUP};
    if (write_all(socket->get(), encode_frame(message))) poll(&closed, 1, 5000);
  }
  folder.remove();
}

void ShepherdProcess::connect(Fd socket) {
  connection_.emplace(loop_, std::move(socket),
                      Connection::Callbacks{[this](std::string_view frame) { handle_frame(frame); },
                                            [this] { connection_.reset(); }},
                      kLongestShepherdFrame);
}

void ShepherdProcess::shake_hands(std::function<void(Readiness)> on_ready) {
  on_ready_ = std::move(on_ready);
  scratch_ = choose_run_folder(shared_memory_root());
  may_have_become_user_ = true;
  send_scratch_path(handshake_->fd(), scratch_);
  handshake_->wait_for(true, false);
}

// A shepherd that closes the socket without an answer is ending, which handle_exit() reports.
void ShepherdProcess::handle_readiness() {
  std::optional<Readiness> readiness = receive_readiness(handshake_->fd());
  handshake_.reset();
  if (!readiness) return;
  may_have_become_user_ = readiness->has_value();
  std::exchange(on_ready_, nullptr)(*std::move(readiness));
}

void ShepherdProcess::retire() {
  on_ready_ = nullptr;
  handshake_.reset();
  connection_.reset();
  retire_limit_.start(kRetireLimit);
}

void ShepherdProcess::handle_frame(std::string_view frame) {
  if (!job_.has_launch() || !callbacks_.on_report) return;
  if (auto packet = PacketView::find(frame, wire::FromShepherd::kPacketFieldNumber)) {
    callbacks_.on_packet(*std::move(packet));
    return;
  }
  wire::FromShepherd message;
  if (!decode_message(message, frame)) return;
  if (message.has_rank_request())
    callbacks_.on_rank_request(std::move(*message.mutable_rank_request()));
  if (!message.has_report()) return;
  const bool cleaned = message.report().cleaned();
  stays_ = message.report().stays();
  callbacks_.on_report(std::move(*message.mutable_report()));
  if (cleaned) handle_job_cleaned();
}

// The result need not wait for the exit of our own user's shepherd, unless there is a cgroup to
// empty, or reports from before our time to read from the journal.
void ShepherdProcess::handle_job_cleaned() {
  if (exited_ || user_.uid != geteuid() || !process_->child || !job_.cgroup().empty()) return;
  exited_ = true;
  exit_found_.stop();
  process_->exit.wait_for(false, false);
  std::exchange(callbacks_, {}).on_gone("its shepherd ended");
}

bool ShepherdProcess::prepare_for_next_job() {
  if (!stays_ || !connection_ || !process_) return false;
  if (serves_daemon_ && !folder_.reuse()) return false;
  stays_ = exited_ = false;
  has_served_ = true;
  job_.clear_launch();
  process_->exit.wait_for(true, false);
  return true;
}

Result<> ShepherdProcess::launch(wire::Launch launch, const wire::Routes& routes) {
  launch.set_scratch(scratch_.empty() ? choose_run_folder(shared_memory_root()) : scratch_);
  wire::JobFile job = job_;
  // What a later daemon needs, which leaves the user's environment off the disk.
  wire::Launch& kept = *job.mutable_launch();
  kept.set_job(launch.job());
  kept.set_name_space(launch.name_space());
  *kept.mutable_owner() = launch.owner();
  kept.set_node(launch.node());
  *kept.mutable_node_plan() = launch.node_plan();
  kept.set_scratch(launch.scratch());
  // A tether that is told to stop waits for as long as the job's grace period.
  *kept.mutable_spec()->mutable_ending() = launch.spec().ending();
  *job.mutable_routes() = routes;
  if (serves_daemon_) RANKD_TRY(folder_.write_job(job));
  job_ = std::move(job);

  wire::Order order;
  *order.mutable_launch() = std::move(launch);
  send(std::move(order));
  return {};
}

// Routes need not be stored: the controller sends them again to a daemon that has restarted.
void ShepherdProcess::set_routes(const wire::Routes& routes) { *job_.mutable_routes() = routes; }

void ShepherdProcess::send(wire::Order order) {
  if ((order.has_answer() || order.has_relayed()) && connection_ &&
      connection_->unsent_bytes() > kMostUnreadAnswerBytes) {
    kill();
    return;
  }
  wire::ToShepherd message;
  *message.mutable_order() = std::move(order);
  if (connection_) connection_->send(message);
}

void ShepherdProcess::send(const PacketView& packet) {
  if (!connection_ || connection_->unsent_bytes() > kMostUnsentBytes) return;
  connection_->send_envelope(packet.as_field(wire::ToShepherd::kPacketFieldNumber));
}

void ShepherdProcess::kill() {
  if (!process_ || exited_) return;
  signal_pidfd(process_->pidfd, SIGKILL);
  exit_found_.start_unless_running(kKillLimit);
}

Task ShepherdProcess::discard() {
  // Closing the connection lets the shepherd remove its own files.
  connection_.reset();
  handshake_.reset();
  folder_.forget_job();
  Pidfd pidfd = process_ ? std::move(process_->pidfd) : Pidfd();
  const std::optional<pid_t> child = process_ ? process_->child : std::nullopt;
  process_.reset();
  return [pidfd = std::move(pidfd), child, is_ours = user_.uid == geteuid(), cgroup = job_.cgroup(),
          folder = folder_] {
    if (pidfd && (is_ours || !wait_for_exit(pidfd, 1000))) {
      signal_pidfd(pidfd, SIGKILL);
      wait_for_exit(pidfd, std::chrono::milliseconds(kKillLimit).count());
    }
    if (child) reap_child(*child);
    remove_cgroup(cgroup);
    folder.remove();
  };
}

void ShepherdProcess::handle_exit() {
  exited_ = true;
  exit_found_.stop();
  if (handshake_ && on_ready_) handle_readiness();
  // A user can have a shepherd killed. Only a user's limits from PAM can keep a sound program from
  // loading.
  const bool is_broken = on_ready_ && !passes_pam_ && process_ && process_->has_exited();
  how_ = "its shepherd " + (process_ ? process_->reap() : "is gone");
  if (job_.boot_id() != boot_id()) how_ = "its node rebooted";
  if (count_oom_kills(job_.cgroup()) > 0) how_ += " when the job ran out of memory";
  process_.reset();
  if (is_broken) std::exchange(on_ready_, nullptr)(blame_node(how_ + " before it was ready"));
  bool cleaned = !may_have_become_user_;
  if (job_.has_launch()) {
    Journal journal = folder_.read_journal();
    if (journal.damaged) how_ += ", and its journal is damaged";
    for (wire::Report& report : journal.reports) {
      cleaned |= report.cleaned();
      callbacks_.on_report(std::move(report));
    }
  }
  if (cleaned) {
    connection_.reset();
    empty_cgroup();
  } else {
    remove_cgroup(job_.cgroup());
    start_cleaner();
  }
}

void ShepherdProcess::start_cleaner() {
  Environment environment = shepherd_environment();
  environment.set(kCleanNamespaceVariable, job_.launch().name_space());
  environment.set(kCleanScratchVariable, job_.has_launch() ? job_.launch().scratch() : scratch_);
  Result<Child> cleaner = start_program(command("clean"), environment, {});
  if (!cleaner) {
    empty_cgroup();
    return;
  }
  cleaner_limit_.start(kCleanerLimit);
  process_.emplace(loop_, std::move(cleaner->pidfd), cleaner->pid, [this] { end_cleaner(); });
}

// An epilog must not find the cleaner, so its end is waited for too.
void ShepherdProcess::kill_cleaner() {
  signal_pidfd(process_->pidfd, SIGKILL);
  cleaner_found_.start(kKillLimit);
}

void ShepherdProcess::end_cleaner() {
  cleaner_limit_.stop();
  cleaner_found_.stop();
  process_->reap();
  process_.reset();
  empty_cgroup();
}

void ShepherdProcess::empty_cgroup() {
  // On a full disk, the shepherd's last reports are only in the socket. The job's user could hold
  // that socket open.
  if (++polls_ > kMostPollsForReports) connection_.reset();
  if (remove_cgroup(job_.cgroup()) && !connection_) {
    std::exchange(callbacks_, {}).on_gone(how_);
  } else {
    cgroup_poll_.start(std::chrono::milliseconds(10));
  }
}

}  // namespace rankd
