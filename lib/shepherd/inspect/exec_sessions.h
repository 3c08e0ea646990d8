#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "lib/base/loop/loop.h"
#include "lib/base/os/spawn.h"
#include "rankd/wire/inspection.pb.h"

namespace rankd {

// The commands that `rankctl exec` runs on this node. They are the shepherd's children, so they
// have the job's user and cgroup, and end with it. Output is read only when the client asks.
class ExecSessions {
 public:
  struct Callbacks {
    // Everything about the command's process but its descriptors.
    std::function<Result<SpawnRequest>(const wire::ExecRequest&)> prepare;
    std::function<void(wire::ExecAnswer)> answer;
  };

  ExecSessions(Loop& loop, Callbacks callbacks) : loop_(loop), callbacks_(std::move(callbacks)) {}

  void take(const wire::ExecOrder& order);
  // Takes what waitpid() has said of any process.
  void handle_exit(pid_t pid, int status);
  void hang_up_all();
  bool any_open() const { return !sessions_.empty(); }

 private:
  struct Session {
    pid_t pid = 0;
    bool has_terminal = false;
    std::optional<FdWatch> in;
    std::optional<FdWatch> out;
    std::optional<FdWatch> err;
    // The rest of an `input` that has no answer yet.
    std::string unwritten;
    bool is_read = false;
    std::optional<int> exit_code;
  };

  Result<> start(uint64_t id, const wire::ExecRequest& request);
  void write_input(uint64_t id);
  void read_output(uint64_t id);
  void hang_up(uint64_t id);
  void answer(uint64_t id, wire::ExecRequest::KindCase kind, wire::ExecReply reply = {}) const;

  Loop& loop_;
  Callbacks callbacks_;
  std::map<uint64_t, Session> sessions_;
};

}  // namespace rankd
