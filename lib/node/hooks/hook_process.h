#pragma once

#include <functional>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/loop/loop.h"
#include "lib/base/os/spawn.h"
#include "lib/service/config/config.h"

namespace rankd {

// One run of a site's program, in a session of its own. Destroying the object while the program
// runs kills the program's process group, and is safe in the callback. A program that other users
// can change is not run, and fails.
class HookProcess {
 public:
  // A failure says how the program ended, and quotes its last words.
  HookProcess(Loop& loop, const HookConfig& hook, std::vector<std::string> variables,
              std::function<void(Result<>)> on_end);
  HookProcess(const HookProcess&) = delete;
  ~HookProcess();

  // 0 if the program could not be started.
  pid_t pid() const { return child_.pid; }

 private:
  Result<> start(Loop& loop, std::vector<std::string> variables);
  bool read_some();
  void handle_exit();
  void kill();
  void finish(const std::string& failure);

  HookConfig hook_;
  std::function<void(Result<>)> on_end_;
  Child child_;
  // What check_hook_rights() has found.
  std::future<Result<>> rights_;
  std::string tail_;
  // The failure to report when `limit_` runs out.
  std::string overdue_;
  std::optional<FdWatch> output_;
  std::optional<FdWatch> exit_;
  Timer limit_;
};

}  // namespace rankd
