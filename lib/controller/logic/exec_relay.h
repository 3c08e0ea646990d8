#pragma once

#include <cstdint>
#include <map>

#include "lib/controller/logic/job_table.h"

namespace rankd {

// Passes the steps of `rankctl exec` between its client and the shepherd of the rank that it names.
// Nothing of it is stored, so a session ends with the link of either.
class ExecRelay {
 public:
  ExecRelay(JobTable& jobs, NodeTable& nodes, Actions& actions, const int64_t& now_ns)
      : jobs_(jobs), nodes_(nodes), actions_(actions), last_id_(now_ns) {}

  // Unless this fails, the client gets its reply when the shepherd answers.
  Result<> pass(ClientId client, const Job& job, const wire::ExecRequest& request);
  void handle_answer(JobId job, const wire::ExecAnswer& answer);

  void client_gone(ClientId client);
  void link_gone(LinkId link);
  // Ends the sessions of a job that is done on their node.
  void review(JobId job);

 private:
  struct Session {
    ClientId client;
    JobId job;
    uint32_t node = 0;
    LinkId node_link;
    uint32_t unanswered = 0;
  };
  using Sessions = std::map<uint64_t, Session>;

  // Tells both ends, as far as they are still there.
  void close(Sessions::iterator session, const Error& why);

  JobTable& jobs_;
  NodeTable& nodes_;
  Actions& actions_;
  // It starts from the time, so that it differs from those of an earlier controller.
  uint64_t last_id_;
  Sessions sessions_;
  std::map<ClientId, uint64_t> id_of_client_;
};

}  // namespace rankd
