#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/loop/loop.h"
#include "lib/launch/starter/starter.h"

namespace rankd {

// The starters that one proxy runs. Each one's stdin stays open for as long as its members are to
// live, so they leave if this process dies.
class StarterProcesses {
 public:
  struct Settings {
    Environment environment;
    // The first that each reads.
    std::string input;
    // Where their output is kept. If it is empty, none is.
    std::string log_folder;
  };

  // `how` ends with the starter's last words.
  using OnExit = std::function<void(const std::vector<std::string>& hosts, const std::string& how)>;

  StarterProcesses(Loop& loop, Settings settings, OnExit on_exit);
  StarterProcesses(const StarterProcesses&) = delete;
  // Kills whatever is left in their process groups.
  ~StarterProcesses();

  Result<> start(const StarterCommand& command);
  void give_up(const std::string& host);
  // The end of what the host's starter has written, to follow a message.
  std::string words_from(const std::string& host) const;

  // Closes their stdin, and calls back once all have ended, by signals if need be. One that has
  // none of its hosts `joined` may be stuck on a silent host, and gets less time.
  void end(const std::function<bool(const std::string&)>& joined, Task on_ended);

 private:
  struct Process {
    std::vector<std::string> hosts;
    std::string program;
    std::string log;
    // It is reaped last, so its pid names its process group until then.
    pid_t pid = 0;
    Fd input;
    // Empty once it has ended.
    std::optional<FdWatch> exit;
    int seconds_until_signal = 0;
  };

  const Process* find(const std::string& host) const;
  void handle_exit(Process& process);
  void press();
  void finish_if_all_ended();

  Loop& loop_;
  Settings settings_;
  OnExit on_exit_;
  std::list<Process> processes_;
  Task on_ended_;
  Timer pressure_;
};

}  // namespace rankd
