#pragma once

#include <cstdint>
#include <optional>

#include "lib/controller/logic/administration.h"
#include "lib/controller/logic/exec_relay.h"
#include "lib/controller/logic/samplings.h"
#include "lib/controller/logic/spool_reads.h"
#include "lib/controller/logic/submissions.h"

namespace rankd {

// Has Rights check the caller of each client request, passes the request to the part that carries
// it out, and sends the reply or the refusal. Submissions makes further checks of its own, because
// a repeated submission needs other rights than a new one.
class RequestRouter {
 public:
  struct Parts {
    const ControllerSettings& settings;
    Actions& actions;
    NodeTable& nodes;
    const Ledger& ledger;
    Allocations& allocations;
    JobTable& jobs;
    const Rights& rights;
    JobHistory& history;
    Watchers& watchers;
    Submissions& submissions;
    Administration& administration;
    SpoolReads& spool_reads;
    Samplings& samplings;
    ExecRelay& exec_relay;
  };

  explicit RequestRouter(Parts parts) : parts_(parts) {}

  void handle(ClientId client, const Caller& caller, const wire::Request& request);

 private:
  // Leaves `reply` empty where another part has sent the reply, or will.
  Result<> dispatch(ClientId client, const Caller& caller, const wire::Request& request,
                    wire::Reply& reply);
  // The job, if the caller may reach it.
  Result<Job*> open_job(const Caller& caller, uint64_t id);
  // Follows a detached job to the attempt that has taken its place.
  Result<Job*> open_last_attempt(const Caller& caller, uint64_t id);
  Result<> sample(ClientId client, const Caller& caller, const wire::Request& request);
  Result<> back_up(ClientId client, const Caller& caller, const wire::BackupRequest& request);
  Result<> revoke(const Caller& caller, std::string_view lists, wire::Reply& reply);
  Result<> signal(const Caller& caller, const v1::SignalJobRequest& request);
  Result<> cancel(const Caller& caller, const v1::CancelJobRequest& request);

  Parts parts_;
};

}  // namespace rankd
