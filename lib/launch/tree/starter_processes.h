#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/loop/loop.h"
#include "lib/launch/starter/starter.h"

namespace rankd {

// The file in `folder` that has the output of a host's starter.
inline std::string starter_log(const std::string& folder, const std::string& host) {
  return folder + "/" + host + ".log";
}

// The starters that one head or member runs. Each starter's output is a pipe to this process,
// which is closed when the starter exits or this process dies. A member can see that.
class StarterProcesses {
 public:
  // `how` ends with the starter's last words.
  using OnExit = std::function<void(const std::vector<std::string>& hosts, const std::string& how)>;

  struct Settings {
    // What each starter is sent on stdin, which then ends.
    std::string input;
    // Optional. It gets each starter's output, with the first of that starter's hosts.
    std::function<void(const std::string& host, std::string_view text)> on_output;
    // A starter has passed on the public key of a member. A key may come more than once.
    std::function<void(const std::string& key)> on_member_key;
    OnExit on_exit;
  };

  StarterProcesses(Loop& loop, Settings settings);
  StarterProcesses(const StarterProcesses&) = delete;
  // Kills whatever is left in the starters' process groups.
  ~StarterProcesses();

  Result<> start(const StarterCommand& command, const Environment& environment);
  // Kills this host's starter in a second. By then a member that was just starting has been sent
  // away and has cleaned up, which nobody could wait for once its starter is dead.
  void give_up(const std::string& host);
  // The end of what the host's starter has written, to follow a message.
  std::string words_from(const std::string& host) const;
  // Whether this child is a starter. The owner must not reap one.
  bool is_starter(pid_t pid) const;

  // Calls back once all starters have ended, by signals if need be. A starter
  // none of whose hosts `is_up` may be stuck on a silent host, and gets less time.
  void end(const std::function<bool(const std::string&)>& is_up, Task on_ended);

 private:
  struct Process {
    std::vector<std::string> hosts;
    std::string program;
    // The process is reaped only by the destructor, so its pid names its process group until then.
    pid_t pid = 0;
    // The pipe that the starter writes to, and the end of what it has written.
    std::optional<FdWatch> output;
    std::string tail;
    // Empty once the process has ended.
    std::optional<FdWatch> exit;
    int seconds_until_signal = 0;
    std::optional<Timer> kill_timer;
  };

  void read_output(Process& process) const;
  const Process* find(const std::string& host) const;
  void handle_exit(Process& process);
  void signal_stragglers();
  void finish_if_all_ended();

  Loop& loop_;
  Settings settings_;
  std::list<Process> processes_;
  Task on_ended_;
  Timer straggler_timer_;
};

}  // namespace rankd
