#pragma once

#include <cstdint>
#include <map>

#include "lib/controller/logic/job_table.h"

namespace rankd {

// Passes the steps of `rankctl exec` between the client and the shepherd of the chosen rank. A
// session is not stored, so it ends when the client's link or the node's link breaks.
class ExecRelay {
 public:
  ExecRelay(JobTable& jobs, NodeTable& nodes, NodeQuestions& questions, Actions& actions)
      : jobs_(jobs), nodes_(nodes), questions_(questions), actions_(actions) {}

  // Unless this fails, the client gets its reply when the shepherd answers.
  Result<> pass(ClientId client, const Job& job, const wire::ExecRequest& request);

  void client_gone(ClientId client);
  // Ends the sessions of the clients that were connected through this link.
  void link_gone(LinkId link);

 private:
  struct Session {
    NodeQuestions::Ticket ticket = 0;
    JobId job;
    // An index into the job's plan.
    uint32_t node = 0;
    uint32_t unanswered = 0;
  };

  Result<> begin(ClientId client, const Job& job, const wire::ExecRequest& request);
  void handle_answer(ClientId client, wire::ExecReply& answer);
  // Ends the client's session, if it has one, and tells whichever ends are still there.
  void close(ClientId client, const Error& why);

  JobTable& jobs_;
  NodeTable& nodes_;
  NodeQuestions& questions_;
  Actions& actions_;
  std::map<ClientId, Session> sessions_;
};

}  // namespace rankd
