// Who may do what. Every decision of the controller about a caller's rights is made here, and
// docs/reference/security.md describes the same rules. The controller's host has already
// established who the caller is, from the kernel or from a certificate.
//
// Every caller that the cluster serves may list its nodes, jobs and allocations.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/controller/logic/allocations.h"
#include "lib/controller/logic/job_table.h"
#include "lib/controller/logic/settings.h"

namespace rankd {

// Each check fails with kDenied, and with a message for the caller.
class Rights {
 public:
  Rights(const ControllerSettings& settings, NodeTable& nodes, const Ledger& ledger,
         Allocations& allocations, JobTable& jobs)
      : settings_(settings),
        nodes_(nodes),
        ledger_(ledger),
        allocations_(allocations),
        jobs_(jobs) {}

  // Comes before every request. A personal cluster serves only its owner, and the caller must have
  // the role that the request's RequestProperties name.
  Result<> check_served(const Caller& caller, const wire::Request& request) const;
  Result<> check_may_submit(const Caller& caller, const v1::SubmitJobRequest& request) const;
  // Gives the user that a new job runs as. A login node may submit for any user. A compute node may
  // submit only for a user who has a job or an allocation on that node. The new job then gets no
  // more groups than that job or allocation has, and no other hosts, which are noted in the header.
  Result<v1::User> admit_from_node(const Caller& caller, wire::JobHeader& header) const;
  // Allocation 0 stands for the cluster outside any allocation, which is open to all users.
  Result<> check_may_run_in(const Caller& caller, uint64_t allocation) const;
  // Refuses allocation 0 on a site that runs jobs only in allocations.
  Result<> check_is_allocated(uint64_t allocation) const;
  Result<> check_may_plan_in(const Caller& caller, uint64_t allocation) const;
  // Whether the caller may watch, signal, cancel or sample the job, read its ranks and its output,
  // and run a command beside a rank.
  Result<> check_may_reach(const Caller& caller, const Job& job) const;
  // A task's item is one of its arguments, so a summary has it only for those who may read these.
  bool may_see_item(const Caller& caller, const v1::JobSummary& summary) const;

  // Whether the caller may start a job inside `outer`, on its cores and in its allocation.
  static bool may_nest_in(const Caller& caller, const Job& outer);
  // Whether the ranks of `job` may see, signal and connect to those of `other`.
  static bool may_reach(const Job& job, const Job& other);

  // Whether a daemon whose certificate has the name `certified` may join as the node `name`.
  Result<> check_node_name(const std::string& certified, const std::string& name) const;

 private:
  bool is_administrator(const Caller& caller) const;
  bool is_on_compute_node(const Caller& caller) const;
  std::vector<const Job*> jobs_beside(const Caller& caller) const;
  bool is_allocated_beside(const Caller& caller, uint64_t allocation) const;
  bool is_within_reach(const Caller& caller, const Job& job) const;

  const ControllerSettings& settings_;
  NodeTable& nodes_;
  const Ledger& ledger_;
  Allocations& allocations_;
  JobTable& jobs_;
};

}  // namespace rankd
