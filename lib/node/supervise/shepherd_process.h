#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "lib/base/loop/connection.h"
#include "lib/base/os/pidfd.h"
#include "lib/model/job/user.h"
#include "lib/net/channel/packet_view.h"
#include "lib/node/supervise/handshake.h"
#include "lib/node/supervise/job_folder.h"
#include "lib/node/supervise/shepherd_contract.h"

namespace rankd {

// One shepherd as its daemon sees it: the process, the connection to it, its folder and its cgroup.
// It is started before it has a job, so that one can be kept ready.
class ShepherdProcess {
 public:
  struct Options {
    std::string host;
    // The parents of the shepherd's folder and of its cgroup. An empty `cgroup_root` means no
    // cgroup.
    std::string folder_root;
    std::string cgroup_root;
    ShepherdParent parent = ShepherdParent::kDaemon;
    // Empty if the shepherd needs no PAM session.
    std::string pam_service;
    // The shepherd keeps the daemon's uid until shake_hands(), so no user owns a process between
    // jobs.
    bool handshake = false;
  };

  struct Callbacks {
    std::function<void(wire::Report)> on_report;
    std::function<void(PacketView)> on_packet;
    std::function<void(wire::RankRequest)> on_rank_request;
    // Called when every process of the job is gone, and all reports have been passed on. The
    // text says how the shepherd ended. This callback may destroy the object.
    std::function<void(std::string how)> on_gone;
  };

  static Result<std::unique_ptr<ShepherdProcess>> start(Loop& loop, const Options& options,
                                                        const Credentials& user);
  // Finds the shepherd of an earlier daemon, alive or not. Returns null, and removes the folder, if
  // it never began a job. One that is about to begin has until the deadline, and is then killed.
  static Result<std::unique_ptr<ShepherdProcess>> adopt(Loop& loop, const JobFolder& folder,
                                                        int64_t deadline_ns);
  // For a shepherd that cannot be adopted. It makes the shepherd kill its job, waits a while, and
  // removes the folder.
  static void dismiss(const JobFolder& folder);

  ShepherdProcess(const ShepherdProcess&) = delete;

  // Call this before the loop runs again, or a callback may be missed.
  void listen(Callbacks callbacks) { callbacks_ = std::move(callbacks); }

  bool awaits_handshake() const { return handshake_.has_value(); }
  // Tells the shepherd to become the job's user. `on_ready` gets its answer. If the shepherd ends
  // without one, only `on_gone` is called.
  void shake_hands(std::function<void(Readiness)> on_ready);
  // For a shepherd that will get no launch. It is told to end, and killed if it does not.
  void retire();

  // Fills in the launch's scratch folder.
  Result<> launch(wire::Launch launch, const wire::Routes& routes);
  void send(wire::Order order);
  void send(const PacketView& packet);
  void kill();
  void disconnect() { connection_.reset(); }
  // Call this after `on_gone`. Returns true if the shepherd's process has stayed after its job,
  // and can be given another launch.
  bool prepare_for_next_job();
  // For a shepherd that has no job or has ended. Returns a task that kills the shepherd, waits for
  // it, and removes its folder and cgroup. The task may block, and may run on any thread.
  [[nodiscard]] Task discard();

  bool is_running() const { return connection_ && !exited_; }
  bool has_served() const { return has_served_; }
  const Credentials& user() const { return user_; }
  const JobFolder& folder() const { return folder_; }
  const wire::JobFile& job() const { return job_; }
  void set_routes(const wire::Routes& routes);

 private:
  // A process whose end the loop waits for.
  struct Watched {
    Watched(Loop& loop, Pidfd process, std::optional<pid_t> pid, Task on_exit);
    // Says how the process ended, if it is our child and has ended. Never waits.
    std::string reap() const;
    // Whether the process is our child, and has ended with an exit code rather than by a signal.
    bool has_exited() const;

    Pidfd pidfd;
    // The pid, unless an earlier daemon started the process.
    std::optional<pid_t> child;
    FdWatch exit;
  };

  ShepherdProcess(Loop& loop, JobFolder folder, Credentials user);

  std::vector<std::string> command(const char* mode) const;
  void connect(Fd socket);
  void handle_readiness();
  void handle_frame(std::string_view frame);
  void handle_job_cleaned();
  void handle_exit();
  void start_cleaner();
  void kill_cleaner();
  void end_cleaner();
  void empty_cgroup();

  Loop& loop_;
  JobFolder folder_;
  // Keeps other runs from removing the folder as abandoned. Empty under rankd, whose folders are
  // not in a temporary place and must outlive it.
  Fd folder_lock_;
  Credentials user_;
  wire::JobFile job_;
  Callbacks callbacks_;
  std::optional<Connection> connection_;
  // The handshake's socket, until the shepherd has answered.
  std::optional<FdWatch> handshake_;
  std::function<void(Readiness)> on_ready_;
  std::string scratch_;
  bool passes_pam_ = false;
  // A shepherd that never became the user has left no files of the user's. It needs no cleaner,
  // which is the process that removes such files, as that user, after a shepherd was killed.
  bool may_have_become_user_ = true;
  // The shepherd's process. Once that has died, the process that cleans up after it.
  std::optional<Watched> process_;
  bool serves_daemon_ = true;
  // The shepherd has exited, or has reported that it has cleaned up after its job.
  bool exited_ = false;
  // The shepherd has said that it stays for another job.
  bool stays_ = false;
  bool has_served_ = false;
  int polls_ = 0;
  std::string how_;
  // Handles the shepherd's end where no event from the kernel will announce it.
  Timer exit_found_;
  Timer retire_limit_;
  Timer cleaner_limit_;
  Timer cleaner_found_;
  Timer cgroup_poll_;
};

}  // namespace rankd
