#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "lib/control/job_queue.h"
#include "lib/control/settings.h"
#include "lib/job/refusal.h"

namespace rankd {

// Answers clients: decides who may do what, and knows which job each client watches.
class Requests {
 public:
  struct Parts {
    const ControllerSettings& settings;
    const int64_t& now_ns;
    Actions& actions;
    NodeTable& nodes;
    Allocations& allocations;
    JobTable& jobs;
    JobQueue& queue;
    // Null where nothing is archived.
    Archive* archive;
  };

  Requests(Parts parts, uint64_t last_job) : the_(parts), last_job_(last_job) {}

  void handle(ClientId client, const Caller& caller, const wire::Request& request);
  // The client has left, which kills the job whose terminal it was.
  void client_gone(ClientId client);
  // The link's clients may live on and come back.
  void link_gone(LinkId link);
  void take_spool(LinkId link, wire::ClientReply answer);
  // Starts a job for MPI_Comm_spawn. It may still be claiming its cores when this returns.
  Result<JobId> spawn(const Job& spawner, const wire::Ask& ask);

 private:
  // Nothing, where the answer has been or will be sent another way.
  using Answer = Result<std::optional<wire::Reply>>;

  struct SpoolRead {
    ClientId client;
    LinkId link;
    bool node_done = false;
  };

  Answer dispatch(ClientId client, const Caller& caller, const wire::Request& request);

  // requests.cc: rights, and requests that change something.
  bool is_vouched_for(const Caller& caller);
  Result<> check_administrator(const Caller& caller);
  Result<> check_submitter(const Caller& caller, const v1::SubmitJobRequest& request);
  Result<> check_allocation(const Caller& caller, uint64_t id);
  Result<Job*> open_job(const Caller& caller, uint64_t id);
  Result<std::optional<JobId>> find_key(uint32_t uid, const std::string& key);
  Result<JobId> submit(const Caller& caller, const v1::SubmitJobRequest& request, uint64_t parent,
                       const std::function<void(Job&)>& on_created);
  Job& create(wire::JobHeader header, const v1::JobSpec& spec, const v1::User& owner);
  Answer run(ClientId client, const Caller& caller, const wire::RunRequest& request);
  Result<> signal(const Caller& caller, const v1::SignalJobRequest& request);
  Result<> cancel(const Caller& caller, const v1::CancelJobRequest& request);
  Result<uint64_t> allocate(const Caller& caller, const v1::CreateAllocationRequest& request);
  Result<> release(const Caller& caller, uint64_t allocation);

  // node_requests.cc: requests that change the cluster's nodes.
  Result<std::vector<Node*>> open_nodes(const Caller& caller, const std::string& hosts);
  Result<> drain(const Caller& caller, const v1::DrainNodesRequest& request);
  Result<> forget(const Caller& caller, const v1::ForgetNodesRequest& request);

  // queries.cc: requests that only read.
  void watch(ClientId client, Job& job, uint64_t offset, bool follow);
  Result<v1::PlanJobResponse> plan(const Caller& caller, const v1::PlanJobRequest& request);
  Result<v1::ListRanksResponse> list_ranks(const Caller& caller,
                                           const v1::ListRanksRequest& request);
  Result<v1::ListJobsResponse> list_jobs(const v1::ListJobsRequest& request);
  v1::ListNodesResponse list_nodes(const v1::ListNodesRequest& request);
  Result<v1::ListAllocationsResponse> list_allocations(const v1::ListAllocationsRequest& request);
  Answer read_output(ClientId client, const Caller& caller, const v1::ReadOutputRequest& request);

  Parts the_;
  uint64_t last_job_;
  std::map<ClientId, JobId> watching_;
  // The archived job that was last asked for, since pages of it tend to follow.
  std::optional<Job> archived_;
  uint64_t last_ticket_ = 0;
  std::map<uint64_t, SpoolRead> spool_reads_;
};

}  // namespace rankd
