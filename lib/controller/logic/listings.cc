#include "lib/controller/logic/listings.h"

#include <algorithm>
#include <map>
#include <set>

#include "lib/base/core/text.h"
#include "lib/base/sets/host_list.h"
#include "lib/model/job/labels.h"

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

bool is_user(const std::string& wanted, const std::string& name, uint32_t uid) {
  return wanted.empty() || wanted == name || wanted == std::to_string(uid);
}

bool is_among(const auto& wanted, int state) {
  return wanted.empty() || std::ranges::count(wanted, state) > 0;
}

bool passes(const v1::JobSummary& job, const v1::ListJobsRequest& filter) {
  return is_user(filter.user(), job.user(), job.uid()) &&
         (filter.name().empty() || filter.name() == job.name()) &&
         (!filter.has_allocation() || filter.allocation() == job.allocation()) &&
         (filter.sweep() == 0 || filter.sweep() == job.task().sweep()) &&
         has_labels(job.labels(), filter.labels()) && is_among(filter.states(), job.state());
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
  // A filter that few jobs pass must not hold the controller up for the whole history.
  constexpr size_t kMostLookedAt = 20'000;
  JobId before(RANKD_TRY(page_start(request, INT64_MAX)));
  const bool active_only =
      request.active_only() || !is_among(request.states(), v1::JOB_STATE_ENDED);
  v1::ListJobsResponse response;
  // One more than a page shows whether another follows.
  size_t count = page_size(request) + 1;
  for (size_t looked_at = 0; looked_at < kMostLookedAt; count = std::max<size_t>(count, 1000)) {
    std::vector<v1::JobSummary> jobs = RANKD_TRY(history.list(before, count, active_only));
    for (v1::JobSummary& job : jobs) {
      const JobId id(job.job());
      if (passes(job, request)) {
        if (static_cast<size_t>(response.jobs_size()) == page_size(request)) {
          response.set_next_page_token(std::to_string(before.value));
          return response;
        }
        *response.add_jobs() = std::move(job);
      }
      before = id;
    }
    if (jobs.size() < count) return response;
    looked_at += count;
  }
  response.set_next_page_token(std::to_string(before.value));
  return response;
}

Result<v1::ListUsageResponse> list_usage(JobHistory& history, const v1::ListUsageRequest& request) {
  if (request.since_ns() < 0 || request.until_ns() < 0) return fail("a time is before 1970");
  const uint64_t first = RANKD_TRY(page_start(request, usage_position(request.since_ns(), 0)));
  const int64_t end =
      request.until_ns() == 0 ? INT64_MAX : usage_position(request.until_ns() - 1, UINT32_MAX) + 1;
  std::vector<v1::DailyUsage> sums = RANKD_TRY(history.list_usage(
      static_cast<int64_t>(std::min<uint64_t>(first, INT64_MAX)), end, page_size(request) + 1));
  v1::ListUsageResponse response;
  if (sums.size() > page_size(request)) {
    response.set_next_page_token(
        std::to_string(usage_position(sums.back().day_ns(), sums.back().uid())));
    sums.pop_back();
  }
  for (v1::DailyUsage& sum : sums) *response.add_usage() = std::move(sum);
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

Result<v1::ListNodesResponse> list_nodes(NodeTable& table, const Ledger& ledger,
                                         const v1::ListNodesRequest& request) {
  std::set<std::string> hosts;
  if (!request.hosts().empty()) {
    for (std::string& host : RANKD_TRY(expand_host_list(request.hosts())))
      hosts.insert(std::move(host));
  }
  v1::ListNodesResponse response;
  std::map<const Topology*, uint32_t> topologies;
  const NodeTable::Nodes& nodes = table.all();
  for (auto entry = nodes.lower_bound(request.page_token()); entry != nodes.end(); ++entry) {
    const Node& node = entry->second;
    if ((!hosts.empty() && !hosts.contains(node.name())) ||
        !is_among(request.states(), node.state) ||
        (request.has_drained() && request.drained() != node.stored.drained())) {
      continue;
    }
    if (static_cast<size_t>(response.nodes_size()) == page_size(request)) {
      response.set_next_page_token(node.name());
      break;
    }
    v1::Node& message = *response.add_nodes() = describe_node(node, ledger.on(node));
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
    const v1::Allocation& allocation = entry->second.allocation();
    if (!is_user(request.user(), allocation.user(), entry->second.uid()) ||
        !has_labels(allocation.labels(), request.labels())) {
      continue;
    }
    if (static_cast<size_t>(response.allocations_size()) == page_size(request)) {
      response.set_next_page_token(std::to_string(entry->first));
      break;
    }
    v1::Allocation& listed = *response.add_allocations() = allocation;
    if (allocation.lease_ms() != 0) listed.set_expiry_ns(allocations.lease_end_ns(entry->first));
  }
  return response;
}

}  // namespace rankd
