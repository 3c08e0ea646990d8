#include "lib/controller/logic/spool_reads.h"

#include <memory>

#include "lib/model/job/peer_versions.h"
#include "lib/model/job/refusal.h"

namespace rankd {
namespace {

Result<> check_in_contact(const Node& node) {
  if (node.link) return {};
  const bool down = node.state == v1::NODE_STATE_DOWN;
  return fail_as(down ? ErrorKind::kConflict : ErrorKind::kUnavailable,
                 "{}, which holds this output, is {}", node.name(),
                 down ? "down" : "out of contact");
}

Result<> outcome_of_removal(const std::string& host, const wire::Reply& reply) {
  if (reply.has_refusal()) return within(host, Result<>(Failure(error_of(reply.refusal()))));
  // A rankd of release 0.1.0 takes the request for a read.
  return reply.has_remove_output() ? Result<>() : too_old_for_this(host);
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
  const Node& node = nodes_.at(host);
  RANKD_TRY(check_in_contact(node));
  wire::ReadSpool& read = ask(node, job, [this, client, node_done](wire::Reply reply) {
    // The node knows only that the file has no more yet. The file can grow until the job is done.
    if (!reply.has_refusal())
      reply.mutable_read_output()->set_end(node_done && reply.read_output().end());
    actions_.reply(client, std::move(reply));
  });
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
  const auto removal = std::make_shared<Removal>(client);
  for (const v1::NodePlan& node_plan : job.record.plan().nodes()) {
    const Node* node = nodes_.find(node_plan.host());
    if (node == nullptr || !job.record.spec().detached()) continue;
    if (removal->outcome) removal->outcome = check_in_contact(*node);
    if (!node->link) continue;
    const auto on_reply = [this, removal, host = node_plan.host()](const wire::Reply& reply) {
      if (removal->outcome) removal->outcome = outcome_of_removal(host, reply);
      --removal->unanswered;
      reply_if_complete(*removal);
    };
    ask(*node, job, on_reply).set_remove(true);
    ++removal->unanswered;
  }
  reply_if_complete(*removal);
  return {};
}

wire::ReadSpool& SpoolReads::ask(const Node& node, const Job& job,
                                 const std::function<void(wire::Reply)>& on_reply) {
  wire::ReadSpool& request = *actions_.send(*node.link).mutable_read_spool();
  request.set_name_space(job.header.name_space());
  request.set_ticket(questions_.open<wire::Reply>(
      {.node = &node},
      [this, on_reply](NodeQuestions::Ticket ticket, wire::Reply& reply) {
        questions_.close(ticket);
        on_reply(std::move(reply));
      },
      [on_reply](NodeQuestions::Ticket /*ticket*/, NodeQuestions::Loss /*loss*/) {
        on_reply(make_refusal({ErrorKind::kUnavailable, "the node went out of contact"}));
      }));
  return request;
}

void SpoolReads::reply_if_complete(const Removal& removal) {
  if (removal.unanswered > 0) return;
  wire::Reply reply;
  reply.mutable_remove_output();
  actions_.reply(removal.client, removal.outcome ? reply : make_refusal(removal.outcome.error()));
}

}  // namespace rankd
