#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/client/job_daemons.h"
#include "lib/launch/tree/starter_processes.h"
#include "rankd/wire/launch.pb.h"

namespace rankd {

// Decides for the head where each host's starter runs, and when the start has succeeded or failed.
//
// A starter that takes a connection for each host runs as a tree: the head runs the first few, and
// delegates as many again to each member that comes up. Hosts may be unable to log in to each
// other, so the head itself runs a delegated starter that fails, and all that are left if the tree
// stalls. Until a host's member has called, only the head's own starters can therefore fail the
// start.
class StartTree {
 public:
  struct Settings {
    std::vector<StarterCommand> commands;
    Environment environment;
    // How many of the commands the head runs, and delegates to each member.
    size_t fanout = 0;
    // A member on the head's own host, which needs no starter and is no part of the tree.
    std::optional<StarterCommand> local_command;
    // The start fails if no host comes up for this long.
    std::chrono::seconds timeout{};
    // What each starter is sent on stdin.
    std::string input;
    // Whether `notice` also gets each starter's command line.
    bool verbose = false;
  };

  struct Callbacks {
    std::function<void(const std::string& member, const wire::FromHead&)> send;
    Notice notice;
    // Called once, when every host is up or one cannot be started.
    std::function<void(const Result<>&)> on_done;
    // The starter of a member has ended, whichever host ran that starter.
    std::function<void(const std::string& host, const std::string& how)> on_starter_exit;
    // As in StarterProcesses::Settings, for the head's own starters.
    std::function<void(const std::string& host, std::string_view text)> on_output;
    std::function<void(const std::string& key)> on_member_key;
  };

  StartTree(Loop& loop, Callbacks callbacks);
  StartTree(const StartTree&) = delete;

  Result<> begin(Settings settings);

  // Fails unless this is the member that is wanted on its host.
  Result<> admit(const wire::ToHead::Join& member);
  void handle_host_up(const std::string& host);
  void handle_delegated_exit(const std::string& host, const std::string& how);
  bool has_host(const std::string& host) const { return hosts_.contains(host); }
  // Like has_host(), but takes a name with a domain and one without for the same host.
  bool has_host_like(const std::string& name) const;
  bool is_over() const { return is_over_; }
  bool is_up(const std::string& host) const { return hosts_.at(host).is_up; }
  // The hosts whose members have called, and whose starters run on `member`.
  std::vector<std::string> hosts_started_by(const std::string& member) const;

  // Ends the start with this result, unless it is over.
  void finish(const Result<>& result);
  // Call this after finish(). It calls back once each of the head's own starters has ended.
  void end(Task on_ended);

 private:
  enum class State { kWaiting, kDelegated, kOwn };

  struct Start {
    StarterCommand command;
    State state = State::kWaiting;
  };

  struct Host {
    // The index of the host's start in `starts_`.
    size_t start = 0;
    // The host's member has called, so the head can no longer take the start back.
    bool has_called = false;
    bool is_up = false;
  };

  Start& add(StarterCommand command);
  // The indexes in `starts_` of the starts below a member, from the first up to the second.
  std::pair<size_t, size_t> starts_below(const std::string& member) const;
  Result<> run_here(Start& start, const Environment& environment);
  void delegate_to(const std::string& member);
  void withdraw(size_t start);
  void reclaim(size_t start);
  std::vector<std::string> absent_hosts() const;
  void await_next();

  Loop& loop_;
  Callbacks callbacks_;
  Settings settings_;
  std::vector<Start> starts_;
  std::map<std::string, Host> hosts_;
  size_t absent_count_ = 0;
  bool is_over_ = false;
  std::optional<StarterProcesses> processes_;
  Timer notice_timer_;
  Timer stall_timer_;
  Timer limit_timer_;
};

}  // namespace rankd
