// The requests that only read.
#include <algorithm>

#include "lib/base/text.h"
#include "lib/control/requests.h"

namespace rankd {
namespace {

constexpr size_t kEventBytesPerReply = 1 << 20;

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

void Requests::watch(ClientId client, Job& job, uint64_t offset, bool follow) {
  wire::Reply reply;
  size_t bytes = 0;
  for (; offset < job.events.size(); ++offset) {
    if (bytes >= kEventBytesPerReply) {
      the_.actions.reply(client, std::exchange(reply, {}));
      bytes = 0;
    }
    reply.mutable_events()->add_events(job.events[offset].bytes);
    bytes += job.events[offset].bytes.size();
  }
  const bool last = job.ended() || !follow;
  reply.mutable_events()->set_last(last);
  the_.actions.reply(client, std::move(reply));
  if (last) return;
  // A client has one watch at a time.
  if (const auto old = watching_.find(client); old != watching_.end() && old->second != job.id()) {
    client_gone(client);
  }
  job.watchers.insert(client);
  watching_[client] = job.id();
}

Result<v1::PlanJobResponse> Requests::plan(const Caller& caller,
                                           const v1::PlanJobRequest& request) {
  // A resource manager names no user here.
  if (!caller.resource_manager) RANKD_TRY(check_allocation(caller, request.allocation()));
  const v1::JobSpec& spec = request.spec();
  wire::JobHeader header;
  header.set_origin(caller.node);
  header.set_allocation(request.allocation());
  Result<v1::Plan> planned = the_.queue.plan(header, spec);
  if (!planned && planned.error().kind == ErrorKind::kBusy && JobQueue::may_wait(header, spec)) {
    const std::string reason = planned.error().message;
    planned = the_.queue.plan_idle(header, spec);
    if (planned) planned->add_notices(to_valid_utf8("the job would wait first: " + reason));
  }
  v1::PlanJobResponse response;
  *response.mutable_plan() = RANKD_TRY(std::move(planned));
  return response;
}

Result<v1::ListRanksResponse> Requests::list_ranks(const Caller& caller,
                                                   const v1::ListRanksRequest& request) {
  const JobRecord& record = RANKD_TRY(open_job(caller, request.job()))->record;
  const uint64_t first = std::min<uint64_t>(RANKD_TRY(page_start(request, 0)), record.size());
  const uint64_t end = std::min<uint64_t>(first + page_size(request), record.size());
  v1::ListRanksResponse response;
  for (uint64_t rank = first; rank < end; ++rank) *response.add_ranks() = record.status(Rank(rank));
  if (end < record.size()) response.set_next_page_token(std::to_string(end));
  return response;
}

Result<v1::ListJobsResponse> Requests::list_jobs(const v1::ListJobsRequest& request) {
  const JobId before(RANKD_TRY(page_start(request, INT64_MAX)));
  // One more than a page shows whether another follows.
  const size_t wanted = page_size(request) + 1;
  std::map<uint64_t, v1::JobSummary, std::greater<>> found;
  auto& live = the_.jobs.all();
  for (auto entry = std::reverse_iterator(live.lower_bound(before));
       entry != live.rend() && found.size() < wanted; ++entry) {
    const Job& job = entry->second;
    if (!request.active_only() || !job.ended()) found[job.id().value] = job.record.summary();
  }
  if (!request.active_only() && the_.archive != nullptr) {
    for (v1::JobSummary& summary : RANKD_TRY(the_.archive->list_ended_jobs(before, wanted))) {
      found.try_emplace(summary.job(), std::move(summary));
    }
  }
  v1::ListJobsResponse response;
  for (auto& [id, summary] : found) {
    if (static_cast<size_t>(response.jobs_size()) == page_size(request)) {
      response.set_next_page_token(std::to_string(response.jobs().rbegin()->job()));
      break;
    }
    *response.add_jobs() = std::move(summary);
  }
  return response;
}

v1::ListNodesResponse Requests::list_nodes(const v1::ListNodesRequest& request) {
  v1::ListNodesResponse response;
  if (const auto& expiry_ns = the_.settings.certificate_expiry_ns) {
    response.set_controller_certificate_expiry_ns(expiry_ns());
  }
  std::map<const Topology*, uint32_t> topologies;
  const NodeTable::Nodes& nodes = the_.nodes.all();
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

Result<v1::ListAllocationsResponse> Requests::list_allocations(
    const v1::ListAllocationsRequest& request) {
  const auto& all = the_.allocations.all();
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

Requests::Answer Requests::read_output(ClientId client, const Caller& caller,
                                       const v1::ReadOutputRequest& request) {
  const Job& job = *RANKD_TRY(open_job(caller, request.job()));
  const v1::Plan& plan = job.record.plan();
  if (!job.record.spec().detached()) {
    return fail_as(ErrorKind::kConflict, "job {} is not detached: its output goes to its rankrun",
                   request.job());
  }
  if (!job.record.planned()) {
    wire::Reply reply;
    reply.mutable_read_output()->set_end(job.ended());
    return reply;
  }
  if (request.node() >= static_cast<uint32_t>(plan.nodes_size())) {
    return fail("job {} has {} nodes, numbered from 0", request.job(), plan.nodes_size());
  }
  const std::string& host = plan.nodes(static_cast<int>(request.node())).host();
  if (the_.nodes.find(host) == nullptr) {
    return fail_as(ErrorKind::kNotFound, "{}, which held this output, has been forgotten", host);
  }
  const Node& node = the_.nodes.at(host);
  if (!node.link) {
    const bool down = node.state == v1::NODE_STATE_DOWN;
    return fail_as(down ? ErrorKind::kConflict : ErrorKind::kUnavailable,
                   "{}, which holds this output, is {}", node.name(),
                   down ? "down" : "out of contact");
  }
  spool_reads_[++last_ticket_] = {client, *node.link, job.record.node(request.node()).done};
  wire::ReadSpool& read = *the_.actions.send(*node.link).mutable_read_spool();
  read.set_ticket(last_ticket_);
  read.set_name_space(job.header.name_space());
  read.set_offset(request.offset());
  read.set_expected(job.record.node(request.node()).started > 0);
  return std::nullopt;
}

void Requests::take_spool(LinkId link, wire::ClientReply answer) {
  const auto found = spool_reads_.find(answer.client());
  if (found == spool_reads_.end() || found->second.link != link) return;
  wire::Reply& reply = *answer.mutable_reply();
  if (!reply.has_refusal()) {
    v1::ReadOutputResponse& response = *reply.mutable_read_output();
    // The node knows only that the file has no more yet.
    response.set_end(response.end() && found->second.node_done);
  }
  the_.actions.reply(found->second.client, std::move(reply));
  spool_reads_.erase(found);
}

}  // namespace rankd
