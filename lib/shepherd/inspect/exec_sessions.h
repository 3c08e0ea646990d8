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

// Owns the commands that `rankctl exec` runs on this node. They are the shepherd's children, so
// they have the job's user and cgroup, and end with the job. Their output is read only when the
// client asks for it. Use it only on the loop's thread.
class ExecSessions {
 public:
  struct Callbacks {
    // Describes the command's process, except for its descriptors.
    std::function<Result<SpawnRequest>(const wire::ExecRequest&)> prepare;
    std::function<void(wire::ExecAnswer)> answer;
  };

  ExecSessions(Loop& loop, Callbacks callbacks) : loop_(loop), callbacks_(std::move(callbacks)) {}

  void handle_order(const wire::ExecOrder& order);
  // Handles a wait status. A pid that is not one of the commands is ignored.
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
    // The unwritten rest of an `input` request. The request is answered once all of it is written.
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
