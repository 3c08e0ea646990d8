#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/proxy/invitation.h"
#include "daemon/proxy/starter_processes.h"
#include "lib/client/job_daemons.h"
#include "lib/launch/starter/host_survey.h"
#include "rankd/wire/proxy.pb.h"

namespace rankd {

// The lead's work of getting a member onto every other host.
//
// A starter that takes a connection for each host runs as a tree: the lead runs the first few, and
// delegates as many again to each member that joins. Hosts may be unable to log in to each other,
// so the lead itself runs a delegated starter that fails, and all that are left if the tree stalls.
// Until a host's member has called, only the lead's own starters can fail the start.
class HostStarts {
 public:
  struct Callbacks {
    std::function<void(const std::string& member, const wire::ToMember&)> send;
    Notice notice;
    // Called once, when every host has joined or one cannot.
    std::function<void(const Result<>&)> on_done;
    // The starter of a member that has called has ended, whichever host ran it.
    std::function<void(const std::string& host, const std::string& how)> on_starter_exit;
  };

  HostStarts(Loop& loop, bool verbose, Callbacks callbacks);
  HostStarts(const HostStarts&) = delete;
  ~HostStarts();

  // `folder` is private, and takes the starters' output.
  Result<> begin(const HostSurvey& survey, const Argv& rsh, const Invitation& invitation,
                 const std::string& folder);

  // Fails unless this is the member that is wanted on its host.
  Result<> admit(const wire::FromMember::Join& member);
  void handle_host_joined(const std::string& host);
  void handle_delegated_exit(const wire::FromMember::StarterExit& exit);
  // Ends the start with this result, unless it is over.
  void finish(const Result<>& result);
  // For after finish(). Calls back once every starter has ended.
  void end(Task on_ended);

 private:
  enum class State { kWaiting, kDelegated, kOwn };

  struct Start {
    StarterCommand command;
    State state = State::kWaiting;
  };

  struct Host {
    // Its place in `starts_`.
    size_t start = 0;
    // Its member has called, so its start can no longer be taken back.
    bool has_called = false;
    bool has_joined = false;
  };

  Result<> run_here(Start& start);
  void delegate_to(const std::string& member);
  void withdraw(size_t start);
  void reclaim(size_t start);
  std::vector<std::string> absent_hosts() const;
  void await_next();

  Loop& loop_;
  bool verbose_;
  Callbacks callbacks_;
  std::chrono::seconds timeout_{};
  // The starts below starts_[i] are the `fanout_` from starts_[(i + 1) * fanout_] on.
  size_t fanout_ = 0;
  std::vector<Start> starts_;
  std::map<std::string, Host> hosts_;
  size_t absent_count_ = 0;
  // It holds the invitation while the start lasts, for a starter that passes no stdin on.
  std::string shared_file_;
  bool is_over_ = false;
  std::optional<StarterProcesses> processes_;
  Timer notice_timer_;
  Timer stall_timer_;
  Timer limit_timer_;
};

}  // namespace rankd
