#pragma once

#include <unistd.h>

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <string>

#include "lib/base/core/backoff.h"
#include "lib/launch/tree/loss_watch.h"
#include "lib/launch/tree/starter_processes.h"
#include "lib/net/psk/rpc_stream.h"
#include "rankd/wire/launch.pb.h"

namespace rankd {

// Sets the signals and limits that a head and a member both need. Call it before starting threads.
void prepare_to_start_hosts();

// The name that Slurm has for this host, or else the host's own. It is for a member that was given
// no "--name".
std::string default_member_name();

// This machine's own name, if `name` is that of another machine. Otherwise empty.
std::string find_unexpected_machine(const std::string& name, const wire::Invitation& invitation);

// A member's tie to its head, which decides how long the member lives. It keeps a connection to the
// head, and runs the starters that the head delegates. The member leaves when
//
// - the head releases it,
// - the head's port refuses it or its key, so the head has died,
// - nobody reads its stdout any more, as happens when its starter has gone. A member that another
//   member has started stays even then, for as long as its connection to the head is open, so that
//   the loss of one host does not spread down the tree,
// - the file of a lasting invitation is removed,
// - it has been out of contact with the head for the silence limit, or
// - it has had SIGTERM, SIGINT or SIGHUP, and its jobs have been cancelled and had their grace.
//
// Only its loop may call it.
class Lifeline {
 public:
  struct Settings {
    // This host's name as a node.
    std::string name;
    wire::Invitation invitation;
    // The file from which the invitation came, or empty.
    std::string invitation_file;
    // From find_unexpected_machine().
    std::string found_on;
    int output = STDOUT_FILENO;
    // The head's "HOST:PORT".
    std::string head;
    // A port on which this process listens, so that the head can test whether it is alive, or 0.
    uint16_t port = 0;
    std::chrono::milliseconds silence_limit = kHeadSilenceLimit;
  };

  // What the member does with its node.
  struct Callbacks {
    // Whether no job needs more time to end.
    std::function<bool()> is_idle;
    // Begins to cancel every job, and returns the longest of their grace periods.
    std::function<std::chrono::milliseconds()> cancel_jobs;
    // Kills what is left of the jobs, cleans up, and then calls `on_left`.
    std::function<void(const std::string& why, Task on_left)> leave;
    // The rest are optional, for a node whose controller is in the head.
    std::function<void()> on_connected;
    std::function<void(std::string_view bytes)> on_control;
    std::function<void()> on_disconnected;
  };

  // The lifeline handles SIGHUP, SIGINT and SIGTERM from its construction on.
  Lifeline(Loop& loop, Settings settings, Callbacks callbacks);
  Lifeline(const Lifeline&) = delete;

  // Runs the loop until the member has left. Fails if the member has left because of a failure.
  // `dialer` must have the invitation's key, and outlive the lifeline.
  Result<> hold(Dialer& dialer);

  // Dropped while there is no connection.
  void send_control(std::string bytes);
  // Closes the connection to the head, and opens another after a pause.
  void reconnect();
  // Tells the head that the node has registered with a controller that the head does not hold.
  void report_up();
  // Makes the member leave now. hold() returns `result`.
  void leave(const Result<>& result);
  // Whether this child is a delegated starter. The owner must not reap or kill one.
  bool is_starter(pid_t pid) const { return starters_.is_starter(pid); }

 private:
  StarterProcesses::Settings starter_settings();
  void connect();
  void send(const wire::ToHead& message);
  void report_state();
  void handle_message(std::string_view bytes);
  void run_delegated(const wire::FromHead::Start& order);
  void report_starter_exit(const std::string& host, const std::string& how);
  void handle_close(const std::string& why);
  bool has_lost_starter() const;
  void leave_unless_signalled(const char* why);
  void tick();
  void begin_stopping();
  void cancel_jobs();

  Loop& loop_;
  Settings settings_;
  Callbacks callbacks_;
  Dialer* dialer_ = nullptr;
  std::unique_ptr<RpcStream> link_;
  Backoff reconnect_pauses_{Backoff::Pause(25), Backoff::Pause(1000)};
  StarterProcesses starters_;
  std::list<SignalWatch> signals_;
  // How long the head has been silent. Counted in ticks, so our own suspension does not count.
  std::chrono::milliseconds silence_{};
  // The head has answered on the present connection. A lasting member expects nothing more.
  bool is_admitted_ = false;
  bool is_up_ = false;
  bool is_stopping_ = false;
  bool is_leaving_ = false;
  // Of the two things that leave() waits for: the delegated starters, and the node.
  int parts_left_ = 2;
  Result<> result_;
  // Why the member leaves, for the head and the ranks' reports, if not because of a failure.
  const char* reason_ = "the first host has released it";
  Timer ticker_;
  Timer reconnect_timer_;
  Timer cancel_timer_;
  Timer idle_poll_;
  Timer leave_timer_;
};

}  // namespace rankd
