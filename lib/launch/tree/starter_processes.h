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

// The starters that one head or member runs. Each starter's stdin stays open until end(), so the
// members that it has started learn when this process dies.
class StarterProcesses {
 public:
  // `how` ends with the starter's last words.
  using OnExit = std::function<void(const std::vector<std::string>& hosts, const std::string& how)>;

  struct Settings {
    // What each starter is sent on stdin.
    std::string input;
    // Each starter's output is appended to the starter_log() of its first host in this folder. With
    // no folder it is passed to `on_output`, and with neither it is dropped.
    std::string log_folder;
    std::function<void(const std::string& host, std::string_view text)> on_output;
    OnExit on_exit;
  };

  StarterProcesses(Loop& loop, Settings settings);
  StarterProcesses(const StarterProcesses&) = delete;
  // Kills whatever is left in the starters' process groups.
  ~StarterProcesses();

  Result<> start(const StarterCommand& command, const Environment& environment);
  // Closes the stdin of this host's starter, and kills the starter a second later. By then a member
  // that was just starting has cleaned up, which nobody could wait for once its starter is dead.
  void give_up(const std::string& host);
  // The end of what the host's starter has written, to follow a message.
  std::string words_from(const std::string& host) const;
  // Whether this child is a starter. The owner must not reap one.
  bool is_starter(pid_t pid) const;

  // Closes the starters' stdin, and calls back once all have ended, by signals if need be. A
  // starter none of whose hosts `is_up` may be stuck on a silent host, and gets less time.
  void end(const std::function<bool(const std::string&)>& is_up, Task on_ended);

 private:
  struct Process {
    std::vector<std::string> hosts;
    std::string program;
    // The process is reaped only by the destructor, so its pid names its process group until then.
    pid_t pid = 0;
    Fd input;
    // With a log folder: where this starter's part of the log begins.
    size_t log_offset = 0;
    // With `on_output`: the pipe that the starter writes to, and the end of what it has written.
    std::optional<FdWatch> output;
    std::string tail;
    // Empty once the process has ended.
    std::optional<FdWatch> exit;
    int seconds_until_signal = 0;
    std::optional<Timer> kill_timer;
  };

  Result<Fd> open_output(Process& process);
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
