// rankd's worker for one job on one node. lib/node/supervise/shepherd_contract.h says how it is
// started.
#include <grp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <span>
#include <thread>

#include "daemon/shepherd/job.h"
#include "lib/base/core/text.h"
#include "lib/base/os/cgroup.h"
#include "lib/base/os/files.h"
#include "lib/base/os/memory.h"
#include "lib/base/os/pidfd.h"
#include "lib/base/os/run_folders.h"
#include "lib/model/topology/full_machine.h"
#include "lib/model/topology/machine_cache.h"
#include "lib/node/supervise/handshake.h"
#include "lib/node/supervise/shepherd_contract.h"
#include "lib/node/supervise/start_faults.h"
#include "lib/shepherd/pmix/pmix_tool_server.h"
#include "lib/shepherd/ranks/leftovers.h"

namespace rankd {
namespace {

// A spare that has had no job for so long starts its PMIx server ahead of one. One that is still
// root only loads the machine, since the server would keep its uid.
constexpr std::chrono::milliseconds kIdleDelay(20);
// A spare that was root starts the server this long after its ranks, while they load libraries.
constexpr std::chrono::milliseconds kLoadingDelay(2);
// The kernel takes most of a millisecond to remove a process, which would hold up the job's result.
constexpr std::chrono::milliseconds kExitDelay(20);

// A scheduler may send these to every process of a job. The ranks would die with us, unheard.
constexpr std::array kJobSignals{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

struct Arguments {
  std::string mode;
  std::string folder;
  std::string host;
  std::string user;
  std::string cgroup;
  bool handshake = false;
  Readiness admission;
  InheritedDescriptors inherited;
};

// What a shepherd has done for its job before it became the job's user.
struct HeadStart {
  std::optional<HwlocMachine> machine;
  std::string scratch;
  Fd scratch_lock;
};

Result<Arguments> parse_arguments(std::span<char*> words) {
  const Failure usage = fail("rankd and rankrun start this program; it is not for use by hand");
  if (words.size() < 3 || words.size() % 2 == 0) return usage;
  Arguments arguments{words[1], words[2]};
  for (size_t at = 3; at < words.size(); at += 2) {
    const std::string_view option = words[at];
    if (option == "--host") {
      arguments.host = words[at + 1];
    } else if (option == "--user") {
      arguments.user = words[at + 1];
    } else if (option == "--cgroup") {
      arguments.cgroup = words[at + 1];
    } else if (option == "--refuse") {
      arguments.admission = refuse_job(words[at + 1]);
    } else if (option == "--fault") {
      arguments.admission = blame_node(words[at + 1]);
    } else if (option == "--inherited") {
      int ours = kShepherdFirstInheritedFd;
      for (const std::string_view theirs : split(words[at + 1], ','))
        arguments.inherited[parse_number<uint32_t>(theirs).value_or(0)] = ours++;
    } else if (option == "--handshake") {
      arguments.handshake = true;
    } else {
      return usage;
    }
  }
  return arguments;
}

// Gives nothing for an empty text.
Result<std::optional<Credentials>> parse_user(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const std::vector<std::string_view> parts = split(text, ':');
  const auto uid = parse_number<uid_t>(parts[0]);
  const auto gid = parts.size() == 3 ? parse_number<gid_t>(parts[1]) : std::nullopt;
  if (!uid || !gid) return fail("\"{}\" is not UID:GID:GROUPS", text);
  Credentials user{*uid, *gid, {}};
  for (const std::string_view group : split(parts[2], ',')) {
    if (const auto number = parse_number<gid_t>(group)) user.groups.push_back(*number);
  }
  return user;
}

Result<> become_user(const std::optional<Credentials>& user) {
  if (!user) return {};
  const auto& [uid, gid, groups] = *user;
  // To the kernel, -1 means to stay root.
  errno = EINVAL;
  if (uid == uid_t(-1) || gid == gid_t(-1) || setgroups(groups.size(), groups.data()) != 0 ||
      setresgid(gid, gid, gid) != 0 || setresuid(uid, uid, uid) != 0) {
    return fail_errno("cannot become user {}", uid);
  }
  return {};
}

Result<> begin_job(const std::optional<Credentials>& user, HeadStart& head_start) {
  head_start.scratch_lock = RANKD_TRY(user ? ScratchFolder::make_for(head_start.scratch, *user)
                                           : make_run_folder(head_start.scratch));
  Result<> became = become_user(user);
  if (!became) remove_tree(head_start.scratch);
  return became;
}

// The shepherd's side of lib/node/supervise/handshake.h. Returns whether it is ready for a launch.
bool await_job(const Arguments& arguments, const std::optional<Credentials>& user,
               HeadStart& head_start) {
  const Fd socket(kShepherdHandshakeFd);
  if (pollfd called{.fd = socket.get(), .events = POLLIN};
      poll(&called, 1, kIdleDelay.count()) == 0) {
    if (auto saved = load_full_machine(machine_file(arguments.folder + "/..")))
      head_start.machine = *std::move(saved);
  }
  head_start.scratch = receive_scratch_path(socket).value_or("");
  if (head_start.scratch.empty()) return false;
  Readiness readiness = arguments.admission;
  if (const Result<> taken = readiness ? begin_job(user, head_start) : Result<>(); !taken)
    readiness = refuse_job(taken.error().message);
  send_readiness(socket, readiness);
  return readiness.has_value();
}

mode_t read_umask() {
  const mode_t mask = umask(0);
  umask(mask);
  return mask;
}

class Shepherd {
 public:
  // `ready` is how the steps before went. A failure waits until there is a job to report it for.
  Shepherd(Arguments arguments, const Result<>& ready, HeadStart head_start)
      : arguments_(std::move(arguments)),
        head_start_(std::move(head_start)),
        link_(loop_, Fd(kShepherdListenerFd), Fd(kShepherdJournalFd),
              {.on_order = [this](wire::Order order) { handle_order(std::move(order)); },
               .on_packet =
                   [this](const PacketView& packet) {
                     if (job_) job_->handle_packet(packet);
                   },
               .on_close = [this] { lose_daemon(); }}),
        pmix_(loop_, {.host = arguments_.host,
                      .folder = arguments_.folder + kUserSubfolder,
                      .find_machine = [this] { return find_machine(); }}),
        ready_(ready),
        // A failure is kept for a job that needs the server.
        idle_timer_(loop_, [this] { std::ignore = pmix_.start(); }) {
    if (!is_child_of(ShepherdParent::kDaemon)) return;
    idle_timer_.start(kIdleDelay);
    watch_tether();
  }

  void run() { loop_.run(); }

 private:
  bool is_child_of(ShepherdParent parent) const { return arguments_.mode == serve_mode(parent); }
  bool is_standalone() const { return is_child_of(ShepherdParent::kRankrun); }
  // Otherwise our word that we have cleaned up is enough to end the job.
  bool is_exit_awaited() const { return !arguments_.user.empty() || !arguments_.cgroup.empty(); }

  Result<HwlocMachine> find_machine() {
    if (head_start_.machine) return *std::exchange(head_start_.machine, std::nullopt);
    if (!is_child_of(ShepherdParent::kDaemon)) return recall_full_machine();
    Result<HwlocMachine> saved = load_full_machine(machine_file(arguments_.folder + "/.."));
    return saved ? std::move(saved) : discover_full_machine();
  }

  void watch_tether() {
    const char* text = getenv(kTetherVariable);
    const pid_t pid = parse_number<pid_t>(text == nullptr ? "" : text).value_or(0);
    if (pid == 0) return;
    Result<Pidfd> tether =
        Pidfd::open(pid, read_process_state(pid).value_or(ProcessState()).start_ticks);
    if (!tether) return;
    tether_exit_.emplace(loop_, tether->release_fd(), [this] {
      orphaned_ = true;
      lose_daemon();
      tether_exit_.reset();
    });
  }

  void handle_order(wire::Order order) {
    if (job_) {
      job_->handle_order(order);
    } else if (order.has_launch()) {
      idle_timer_.stop();
      may_stay_ = may_stay_after(order.launch().spec());
      broadcasts_.forget();
      job_.emplace(
          ShepherdJob::Parts{loop_, link_, pmix_, broadcasts_, arguments_.inherited,
                             duplicate(spool_).value_or(Fd()), std::move(head_start_.scratch_lock),
                             arguments_.cgroup, is_standalone(), [this] { return find_machine(); },
                             [this] { handle_job_finished(); }},
          std::move(*order.mutable_launch()));
      job_->launch(ready_);
      if (head_start_.machine) idle_timer_.start(kLoadingDelay);
    }
  }

  void lose_daemon() {
    orphaned_ |= !is_child_of(ShepherdParent::kDaemon);
    if (!job_) finish();
    // A later daemon learns that the job is over only from this process's end.
    may_stay_ = false;
    job_->controller_lost();
    if (!orphaned_) return;
    wire::Order order;
    order.mutable_stop()->set_signal(SIGKILL);
    order.mutable_stop()->set_discard_output(true);
    job_->handle_order(order);
  }

  // A new process would cost a short job more than all else. Without a daemon, only a sweep has a
  // next job. A job's cgroup, user and spool are fixed for the life of its shepherd.
  bool may_stay_after(const v1::JobSpec& spec) const {
    if (!is_child_of(ShepherdParent::kDaemon)) return spec.has_task();
    return !is_exit_awaited() && !arguments_.handshake && !spec.detached();
  }

  void handle_job_finished() {
    if (!may_stay_) finish();
    // What has been posted may refer to the job.
    loop_.post_last([this] { retire_job(); });
  }

  void retire_job() {
    // The next job would take this one's daemons for its own leftovers.
    if (!may_stay_ || orphaned_ || pmix_.has_started() || job_->has_left_daemons()) finish();
    remove_job_files(arguments_.folder, job_->scratch());
    pmix_.forget_job();
    job_.reset();
    umask(own_umask_);
    wire::Report report;
    report.set_cleaned(true);
    report.set_stays(true);
    link_.report(std::move(report));
    link_.forget_job();
    // A daemon needs the journal until the controller has stored the result, and empties it then.
    if (!is_child_of(ShepherdParent::kDaemon)) link_.empty_journal();
  }

  [[noreturn]] void finish() {
    remove_job_files(arguments_.folder, job_ ? job_->scratch() : head_start_.scratch);
    if (orphaned_) remove_tree(arguments_.folder);
    if (job_) {
      wire::Report report;
      report.set_cleaned(true);
      link_.report(std::move(report));
      if (is_child_of(ShepherdParent::kDaemon) && !is_exit_awaited())
        std::this_thread::sleep_for(kExitDelay);
    }
    // PMIx's threads are still running.
    _exit(0);
  }

  Arguments arguments_;
  HeadStart head_start_;
  Loop loop_;
  DaemonLink link_;
  PmixServer pmix_;
  Result<> ready_;
  Fd spool_{kShepherdSpoolFd};
  Timer idle_timer_;
  // These outlast a job, since a shepherd may serve many and each watch costs system calls.
  BroadcastSignals broadcasts_{loop_, [this](int signal) {
                                 if (job_) job_->note_broadcast(signal);
                               }};
  SignalWatch child_watch_{loop_, SIGCHLD, [this] {
                             if (job_) job_->advance_soon();
                           }};
  // Without this, the end of a job's own watch would make the signal fatal again.
  SignalWatch io_watch_{loop_, SIGIO, [] {}};
  std::optional<FdWatch> tether_exit_;
  const mode_t own_umask_ = read_umask();
  bool may_stay_ = false;
  std::optional<ShepherdJob> job_;
  bool orphaned_ = false;
};

// rankd is exempt from the kernel's killing for lack of memory, and a job must not inherit that.
void drop_oom_protection() {
  const std::string file = "/proc/self/oom_score_adj";
  if (geteuid() == 0 && read_file(file).value_or("").starts_with('-'))
    std::ignore = write_file(file, "0");
}

Result<> run(std::span<char*> words) {
  Arguments arguments = RANKD_TRY(parse_arguments(words));
  raise_open_file_limit();
  keep_freed_memory();
  const Result<> joined = arguments.cgroup.empty() ? Result<>() : join_cgroup(arguments.cgroup);
  if (!joined && arguments.admission) arguments.admission = judge_failure(joined.error());
  if (arguments.mode == serve_mode(ShepherdParent::kDaemon) || !arguments.user.empty())
    drop_oom_protection();
  const std::optional<Credentials> user = RANKD_TRY(parse_user(arguments.user));
  HeadStart head_start;
  if (!arguments.handshake) {
    RANKD_TRY(become_user(user));
  } else if (!await_job(arguments, user, head_start)) {
    return {};
  }

  if (arguments.mode == "clean") {
    const Environment environment = Environment::of_this_process();
    kill_job_processes(environment.get(kCleanNamespaceVariable).value_or(""), arguments.folder);
    remove_job_files(arguments.folder,
                     std::string(environment.get(kCleanScratchVariable).value_or("")));
    return {};
  }
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // Failed writes are handled where they happen.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  for (const int signal : kJobSignals) std::signal(signal, SIG_IGN);
  if (arguments.mode == "serve-tool")
    serve_pmix_tool(Fd(kToolConnectionFd), Fd(kToolLauncherFd), arguments.folder);
  remove_abandoned_folders();
  Result<> ready;
  if (!arguments.admission) ready = fail("{}", arguments.admission.error().why);
  Shepherd(std::move(arguments), ready, std::move(head_start)).run();
  return {};
}

}  // namespace
}  // namespace rankd

int main(int argc, char** argv) {
  const rankd::Result<> result = rankd::run({argv, static_cast<size_t>(argc)});
  if (!result)
    fmt::print(stderr, "{}", rankd::message_line("rankd-shepherd", result.error().message));
  return result ? 0 : 1;
}
