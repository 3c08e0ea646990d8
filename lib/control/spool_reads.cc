#include "lib/control/spool_reads.h"

#include "lib/job/refusal.h"

namespace rankd {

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
  const Node& node = nodes_.at(host);
  if (!node.link) {
    const bool down = node.state == v1::NODE_STATE_DOWN;
    return fail_as(down ? ErrorKind::kConflict : ErrorKind::kUnavailable,
                   "{}, which holds this output, is {}", node.name(),
                   down ? "down" : "out of contact");
  }
  reads_[++last_ticket_] = {client, *node.link, job.record.node(request.node()).done};
  wire::ReadSpool& read = *actions_.send(*node.link).mutable_read_spool();
  read.set_ticket(last_ticket_);
  read.set_name_space(job.header.name_space());
  read.set_offset(request.offset());
  read.set_expected(job.record.node(request.node()).started > 0);
  read.set_await(mode == Mode::kAwait && !job.record.node(request.node()).done);
  return {};
}

void SpoolReads::take_answer(LinkId link, wire::ClientReply answer) {
  const auto found = reads_.find(answer.client());
  if (found == reads_.end() || found->second.link != link) return;
  wire::Reply& reply = *answer.mutable_reply();
  if (!reply.has_refusal()) {
    v1::ReadOutputResponse& response = *reply.mutable_read_output();
    // The node knows only that the file has no more yet.
    response.set_end(response.end() && found->second.node_done);
  }
  actions_.reply(found->second.client, std::move(reply));
  reads_.erase(found);
}

void SpoolReads::link_gone(LinkId link) {
  std::erase_if(reads_, [&](const auto& read) {
    if (read.second.link != link) return false;
    actions_.reply(read.second.client,
                   make_refusal({ErrorKind::kUnavailable, "the node went out of contact"}));
    return true;
  });
}

}  // namespace rankd
