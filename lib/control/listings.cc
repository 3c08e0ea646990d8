#include "lib/control/listings.h"

#include <algorithm>
#include <map>

#include "lib/base/text.h"

namespace rankd {
namespace {

size_t page_size(const auto& request) {
  return request.page_size() == 0 ? 1000 : std::min<size_t>(request.page_size(), 10'000);
}

// The number that a page starts from.
Result<uint64_t> page_start(const auto& request, uint64_t first) {
  if (request.page_token().empty()) return first;
  if (const auto number = parse_number<uint64_t>(request.page_token())) return *number;
  return fail("\"{}\" is not a page token from this listing", request.page_token());
}

}  // namespace

Result<v1::ListRanksResponse> list_ranks(const JobRecord& record,
                                         const v1::ListRanksRequest& request) {
  const uint64_t first = std::min<uint64_t>(RANKD_TRY(page_start(request, 0)), record.size());
  const uint64_t end = std::min<uint64_t>(first + page_size(request), record.size());
  v1::ListRanksResponse response;
  for (uint64_t rank = first; rank < end; ++rank) *response.add_ranks() = record.status(Rank(rank));
  if (end < record.size()) response.set_next_page_token(std::to_string(end));
  return response;
}

Result<v1::ListJobsResponse> list_jobs(JobHistory& history, const v1::ListJobsRequest& request) {
  const JobId before(RANKD_TRY(page_start(request, INT64_MAX)));
  // One more than a page shows whether another follows.
  std::vector<v1::JobSummary> jobs =
      RANKD_TRY(history.list(before, page_size(request) + 1, request.active_only()));
  v1::ListJobsResponse response;
  if (jobs.size() > page_size(request)) {
    jobs.pop_back();
    response.set_next_page_token(std::to_string(jobs.back().job()));
  }
  for (v1::JobSummary& summary : jobs) *response.add_jobs() = std::move(summary);
  return response;
}

wire::Family list_family(JobTable& jobs, const Job& root) {
  wire::Family family;
  for (const JobId id : root.children) {
    const Job& child = *jobs.find(id);
    wire::Family::Member& member = *family.add_members();
    member.set_name_space(child.header.name_space());
    for (const PackedEvent& event : child.events) member.add_events(event.bytes);
  }
  return family;
}

v1::ListNodesResponse list_nodes(NodeTable& table, const v1::ListNodesRequest& request) {
  v1::ListNodesResponse response;
  std::map<const Topology*, uint32_t> topologies;
  const NodeTable::Nodes& nodes = table.all();
  for (auto entry = nodes.lower_bound(request.page_token()); entry != nodes.end(); ++entry) {
    const Node& node = entry->second;
    if (static_cast<size_t>(response.nodes_size()) == page_size(request)) {
      response.set_next_page_token(node.name());
      break;
    }
    v1::Node& message = *response.add_nodes() = NodeTable::to_message(node);
    if (!request.with_topologies()) continue;
    const auto [known, is_new] = topologies.try_emplace(node.topology.get(), topologies.size());
    if (is_new) response.add_topologies(node.topology->to_xml());
    message.set_topology(known->second);
  }
  return response;
}

Result<v1::ListAllocationsResponse> list_allocations(const Allocations& allocations,
                                                     const v1::ListAllocationsRequest& request) {
  const auto& all = allocations.all();
  const uint64_t first = RANKD_TRY(page_start(request, 0));
  v1::ListAllocationsResponse response;
  for (auto entry = all.lower_bound(first); entry != all.end(); ++entry) {
    if (static_cast<size_t>(response.allocations_size()) == page_size(request)) {
      response.set_next_page_token(std::to_string(entry->first));
      break;
    }
    *response.add_allocations() = entry->second.allocation();
  }
  return response;
}

}  // namespace rankd
