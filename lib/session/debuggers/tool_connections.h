#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>
#include <string_view>

#include "lib/base/loop/connection.h"
#include "lib/client/job_link.h"
#include "lib/session/debuggers/process_table.h"
#include "lib/session/debuggers/tool_rendezvous.h"
#include "rankd/wire/tool.pb.h"

namespace rankd {

// rankrun's side of PMIx tools. It listens for tools, starts a PMIx server process for each
// connection from its own user, and tells those servers about the job. The job never waits for a
// tool. Use it only on the loop's thread.
class ToolConnections {
 public:
  struct Callbacks {
    std::function<const ProcessTable&()> table;
    // Called when a tool asks to signal all ranks.
    std::function<void(int signal)> on_signal;
    std::function<void(const std::string& message)> say;
  };

  ToolConnections(Loop& loop, JobLink& cluster, Callbacks callbacks)
      : loop_(loop), cluster_(cluster), callbacks_(std::move(callbacks)) {}

  Result<> listen(const std::string& job_name_space);
  // Copies a serialized OutputBatch to the tools that have asked for output.
  void copy_output(std::string_view batch);
  // Tells the tools that the job has ended, and accepts no more connections.
  void withdraw(int exit_code);
  // Like withdraw(), and then runs the loop for a moment if a tool has output left to read.
  void finish(int exit_code);

 private:
  struct Tool {
    pid_t server = 0;
    std::optional<Connection> link;
    bool wants_output = false;
    // For asking the controller about spawned jobs.
    std::unique_ptr<JobLink> questions;
  };

  Result<> admit(Fd socket);
  void handle_frame(Tool& tool, std::string_view frame);
  void send_tables(Tool& tool, const wire::Family& spawned);

  Loop& loop_;
  JobLink& cluster_;
  Callbacks callbacks_;
  wire::ToolGreeting greeting_;
  std::optional<ToolRendezvous> rendezvous_;
  std::optional<Acceptor> acceptor_;
  std::list<Tool> tools_;
};

}  // namespace rankd
