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
    // Where its folder and its cgroup go. The second may be empty.
    std::string folder_root;
    std::string cgroup_root;
    ShepherdParent parent = ShepherdParent::kDaemon;
    // Empty for none.
    std::string pam_service;
    // It stays the daemon's user until shake_hands(), so a spare is no process of another user's.
    bool handshake = false;
  };

  struct Callbacks {
    std::function<void(wire::Report)> on_report;
    std::function<void(PacketView)> on_packet;
    std::function<void(wire::RankRequest)> on_rank_request;
    // Called when every process of its job is gone, and all of its reports have been passed on. The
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
  // Has it become its user. `on_ready` comes before `on_gone`, which may come in its place.
  void shake_hands(std::function<void(Readiness)> on_ready);
  // For a shepherd that will get no launch. It is told to end, and killed if it does not.
  void retire();

  // Fills in the launch's scratch folder.
  Result<> launch(wire::Launch launch, const wire::Routes& routes);
  void send(wire::Order order);
  void send(const PacketView& packet);
  void kill();
  void disconnect() { connection_.reset(); }
  // After on_gone. False unless the shepherd has stayed, and can be given another launch.
  bool prepare_for_next_job();
  // For a shepherd that has no job or has ended. Returns what is left to do, which may block and
  // needs no loop: to kill it, wait, and remove its folder and cgroup.
  [[nodiscard]] Task discard();

  bool is_running() const { return connection_ && !exited_; }
  const Credentials& user() const { return user_; }
  const JobFolder& folder() const { return folder_; }
  const wire::JobFile& job() const { return job_; }
  void set_routes(const wire::Routes& routes);

 private:
  // A process whose end the loop waits for.
  struct Watched {
    Watched(Loop& loop, Pidfd process, std::optional<pid_t> pid, Task on_exit);
    // Says how it ended, if it is our child and that is known. It never waits.
    std::string reap() const;
    // Whether it is our child, and has ended with an exit code rather than by a signal.
    bool has_exited() const;

    Pidfd pidfd;
    // Its pid, unless an earlier daemon started it.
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
  // Empty for a daemon, whose folders are in no temporary place and must outlive it.
  Fd folder_lock_;
  Credentials user_;
  wire::JobFile job_;
  Callbacks callbacks_;
  std::optional<Connection> connection_;
  // Until the shepherd has answered.
  std::optional<FdWatch> handshake_;
  std::function<void(Readiness)> on_ready_;
  std::string scratch_;
  bool passes_pam_ = false;
  // Otherwise it has left nothing for a cleaner, which would be a process of the user's.
  bool may_have_become_user_ = true;
  // The shepherd's process. Once that has died, the process that cleans up after it.
  std::optional<Watched> process_;
  bool serves_daemon_ = true;
  // Or it has said that it is done with its job.
  bool exited_ = false;
  bool stays_ = false;
  int polls_ = 0;
  std::string how_;
  // When it counts as gone, if the kernel has not said so by then.
  Timer exit_found_;
  Timer retire_limit_;
  Timer cleaner_limit_;
  Timer cleaner_found_;
  Timer cgroup_poll_;
};

}  // namespace rankd
