// The answers to the requests that list things, a page at a time.
#pragma once

#include "lib/controller/logic/job_history.h"

namespace rankd {

// Each function fails on a page token that it did not issue.
Result<v1::ListRanksResponse> list_ranks(const JobRecord& record,
                                         const v1::ListRanksRequest& request);
Result<v1::ListJobsResponse> list_jobs(JobHistory& history, const v1::ListJobsRequest& request);
Result<v1::ListUsageResponse> list_usage(JobHistory& history, const v1::ListUsageRequest& request);
Result<v1::ListAllocationsResponse> list_allocations(const Allocations& allocations,
                                                     const v1::ListAllocationsRequest& request);

// The running jobs that `root` has spawned. This listing has no pages.
wire::Family list_family(JobTable& jobs, const Job& root);

// The page token of this listing is a node's name.
Result<v1::ListNodesResponse> list_nodes(NodeTable& table, const Ledger& ledger,
                                         const v1::ListNodesRequest& request);

}  // namespace rankd
