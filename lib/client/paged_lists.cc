#include "lib/client/paged_lists.h"

#include <algorithm>

namespace rankd {
namespace {

// `query_of` and `page_of` are the list's fields in a request and in a reply. `add_page` returns
// whether more pages are wanted.
template <typename Query, typename Page>
Result<> for_each_page(const ClusterCall& call, Query query, Query* (wire::Request::*query_of)(),
                       const Page& (wire::Reply::*page_of)() const, const auto& add_page) {
  wire::Request request;
  Query& sent = *(request.*query_of)();
  sent = std::move(query);
  for (;;) {
    const wire::Reply reply = RANKD_TRY(call(request));
    const Page& page = (reply.*page_of)();
    if (!add_page(page) || page.next_page_token().empty()) return {};
    sent.set_page_token(page.next_page_token());
  }
}

}  // namespace

Result<v1::ListNodesResponse> fetch_nodes(const ClusterCall& call, bool with_topologies) {
  v1::ListNodesRequest query;
  query.set_with_topologies(with_topologies);
  v1::ListNodesResponse all;
  const auto add_page = [&](const v1::ListNodesResponse& page) {
    for (const v1::Node& node : page.nodes()) {
      v1::Node& added = *all.add_nodes() = node;
      added.set_topology(node.topology() + all.topologies_size());
    }
    all.mutable_topologies()->MergeFrom(page.topologies());
    return true;
  };
  RANKD_TRY(for_each_page(call, std::move(query), &wire::Request::mutable_list_nodes,
                          &wire::Reply::list_nodes, add_page));
  return all;
}

Result<std::vector<v1::JobSummary>> fetch_jobs(const ClusterCall& call, bool active_only,
                                               size_t limit) {
  v1::ListJobsRequest filter;
  filter.set_active_only(active_only);
  return fetch_jobs(call, std::move(filter), limit);
}

Result<std::vector<v1::JobSummary>> fetch_jobs(const ClusterCall& call, v1::ListJobsRequest filter,
                                               size_t limit) {
  std::vector<v1::JobSummary> all;
  const auto add_page = [&](const v1::ListJobsResponse& page) {
    all.insert(all.end(), page.jobs().begin(), page.jobs().end());
    return all.size() < limit;
  };
  RANKD_TRY(for_each_page(call, std::move(filter), &wire::Request::mutable_list_jobs,
                          &wire::Reply::list_jobs, add_page));
  all.resize(std::min(all.size(), limit));
  return all;
}

Result<std::vector<v1::Allocation>> fetch_allocations(const ClusterCall& call,
                                                      v1::ListAllocationsRequest filter) {
  std::vector<v1::Allocation> all;
  const auto add_page = [&](const v1::ListAllocationsResponse& page) {
    all.insert(all.end(), page.allocations().begin(), page.allocations().end());
    return true;
  };
  RANKD_TRY(for_each_page(call, std::move(filter), &wire::Request::mutable_list_allocations,
                          &wire::Reply::list_allocations, add_page));
  return all;
}

Result<std::vector<v1::DailyUsage>> fetch_daily_usage(const ClusterCall& call,
                                                      v1::ListUsageRequest filter) {
  std::vector<v1::DailyUsage> all;
  const auto add_page = [&](const v1::ListUsageResponse& page) {
    all.insert(all.end(), page.usage().begin(), page.usage().end());
    return true;
  };
  RANKD_TRY(for_each_page(call, std::move(filter), &wire::Request::mutable_list_usage,
                          &wire::Reply::list_usage, add_page));
  return all;
}

}  // namespace rankd
