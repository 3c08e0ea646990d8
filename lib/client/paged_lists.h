// The controller's lists come in pages. Each function here fetches all pages of one, and joins
// them.
#pragma once

#include <functional>
#include <vector>

#include "lib/base/core/result.h"
#include "rankd/wire/client.pb.h"

namespace rankd {

// Sends one request and waits for its reply, as ClusterClient::call() and JobLink::call() do.
using ClusterCall = std::function<Result<wire::Reply>(wire::Request)>;

// Each node's `topology` is an index into the joined list of topologies.
Result<v1::ListNodesResponse> fetch_nodes(const ClusterCall& call, bool with_topologies);

// Up to `limit` jobs, newest first.
Result<std::vector<v1::JobSummary>> fetch_jobs(const ClusterCall& call, v1::ListJobsRequest filter,
                                               size_t limit = SIZE_MAX);
Result<std::vector<v1::JobSummary>> fetch_jobs(const ClusterCall& call, bool active_only,
                                               size_t limit);

Result<std::vector<v1::Allocation>> fetch_allocations(const ClusterCall& call,
                                                      v1::ListAllocationsRequest filter);

Result<std::vector<v1::DailyUsage>> fetch_daily_usage(const ClusterCall& call,
                                                      v1::ListUsageRequest filter);

}  // namespace rankd
