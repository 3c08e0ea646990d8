#include "lib/controller/logic/spool_reads.h"

#include "lib/model/job/refusal.h"

namespace rankd {
namespace {

Result<LinkId> link_to_spool(const Node& node) {
  if (node.link) return *node.link;
  const bool down = node.state == v1::NODE_STATE_DOWN;
  return fail_as(down ? ErrorKind::kConflict : ErrorKind::kUnavailable,
                 "{}, which holds this output, is {}", node.name(),
                 down ? "down" : "out of contact");
}

}  // namespace

Result<> SpoolReads::read(ClientId client, const Job& job, const v1::ReadOutputRequest& request,
                          Mode mode) {
  const v1::Plan& plan = job.record.plan();
  if (!job.record.spec().detached()) {
    return fail_as(ErrorKind::kConflict, "job {} is not detached: its output goes to its rankrun",
                   request.job());
  }
  if (!job.record.planned()) {
    wire::Reply reply;
    reply.mutable_read_output()->set_end(job.ended());
    actions_.reply(client, std::move(reply));
    return {};
  }
  if (request.node() >= static_cast<uint32_t>(plan.nodes_size())) {
    return fail("job {} has {} nodes, numbered from 0", request.job(), plan.nodes_size());
  }
  const std::string& host = plan.nodes(static_cast<int>(request.node())).host();
  if (nodes_.find(host) == nullptr) {
    return fail_as(ErrorKind::kNotFound, "{}, which held this output, has been forgotten", host);
  }
  const bool node_done = job.record.node(request.node()).done;
  const LinkId link = RANKD_TRY(link_to_spool(nodes_.at(host)));
  wire::ReadSpool& read = ask({client, link, node_done}, job);
  read.set_offset(request.offset());
  read.set_expected(job.record.node(request.node()).started > 0);
  read.set_await(mode == Mode::kAwait && !node_done);
  return {};
}

Result<> SpoolReads::remove(ClientId client, const Job& job) {
  if (!job.ended()) {
    return fail_as(ErrorKind::kConflict, "job {} has not ended; wait for it or cancel it first",
                   job.id().value);
  }
  const auto removal = std::make_shared<Removal>();
  for (const v1::NodePlan& share : job.record.plan().nodes()) {
    const Node* node = nodes_.find(share.host());
    if (node == nullptr || !job.record.spec().detached()) continue;
    if (const Result<LinkId> link = link_to_spool(*node)) {
      ask({client, *link, true, removal, share.host()}, job).set_remove(true);
      ++removal->unanswered;
    } else if (removal->outcome) {
      removal->outcome = Failure(link.error());
    }
  }
  settle(client, *removal);
  return {};
}

wire::ReadSpool& SpoolReads::ask(Read read, const Job& job) {
  wire::ReadSpool& request = *actions_.send(read.link).mutable_read_spool();
  reads_[++last_ticket_] = std::move(read);
  request.set_ticket(last_ticket_);
  request.set_name_space(job.header.name_space());
  return request;
}

void SpoolReads::answer(const Read& read, wire::Reply reply) {
  if (!read.removal) {
    if (!reply.has_refusal()) {
      v1::ReadOutputResponse& response = *reply.mutable_read_output();
      // The node knows only that the file has no more yet.
      response.set_end(response.end() && read.node_done);
    }
    actions_.reply(read.client, std::move(reply));
    return;
  }
  Result<>& outcome = read.removal->outcome;
  if (outcome && reply.has_refusal()) {
    outcome = within(read.host, Result<>(Failure(error_of(reply.refusal()))));
  } else if (outcome && !reply.has_remove_output()) {
    // An older rankd takes the request for a read.
    outcome = fail_as(ErrorKind::kUnsupported, "the rankd of {} is too old for this; upgrade it",
                      read.host);
  }
  --read.removal->unanswered;
  settle(read.client, *read.removal);
}

void SpoolReads::settle(ClientId client, const Removal& removal) {
  if (removal.unanswered > 0) return;
  wire::Reply reply;
  reply.mutable_remove_output();
  actions_.reply(client, removal.outcome ? reply : make_refusal(removal.outcome.error()));
}

void SpoolReads::handle_answer(LinkId link, wire::ClientReply message) {
  const auto found = reads_.find(message.client());
  if (found == reads_.end() || found->second.link != link) return;
  answer(found->second, std::move(*message.mutable_reply()));
  reads_.erase(found);
}

void SpoolReads::link_gone(LinkId link) {
  std::erase_if(reads_, [&](const auto& read) {
    if (read.second.link != link) return false;
    answer(read.second, make_refusal({ErrorKind::kUnavailable, "the node went out of contact"}));
    return true;
  });
}

}  // namespace rankd
