#include "lib/controller/logic/exec_relay.h"

#include "lib/model/job/preparation.h"
#include "lib/model/job/refusal.h"

namespace rankd {
namespace {

constexpr size_t kLargestExecRequest = 4 << 20;

Error cut_off() { return {ErrorKind::kConflict, "the command has been cut off"}; }

Error explain_lost_session(NodeQuestions::Loss loss) {
  if (loss == NodeQuestions::Loss::kJobDone)
    return {ErrorKind::kConflict, "the command has ended with the job"};
  return {ErrorKind::kUnavailable, "the rank's node went out of contact"};
}

}  // namespace

Result<> ExecRelay::pass(ClientId client, const Job& job, const wire::ExecRequest& request) {
  RANKD_TRY(job.check_running());
  if (request.ByteSizeLong() > kLargestExecRequest)
    return fail("a command may have at most {} MiB", kLargestExecRequest >> 20);
  if (request.has_start()) RANKD_TRY(begin(client, job, request));
  const auto found = sessions_.find(client);
  if (found == sessions_.end() || found->second.job != job.id()) return Failure(cut_off());
  Session& session = found->second;
  ++session.unanswered;
  wire::ExecOrder& order = *jobs_.order_for(job, session.node)->mutable_order()->mutable_exec();
  order.set_session(session.ticket);
  *order.mutable_request() = request;
  return {};
}

Result<> ExecRelay::begin(ClientId client, const Job& job, const wire::ExecRequest& request) {
  if (request.start().argv().empty()) return fail("there is no command to run");
  if (only_holds_files(job.record.spec())) {
    return fail_as(ErrorKind::kConflict,
                   "job {} only keeps files, and has no core to run a command on", job.id().value);
  }
  const Rank rank(request.rank());
  if (rank.value >= job.record.size())
    return fail("there is no rank {} in a job of {}", rank.value, job.record.size());
  if (job.record.has_ended(rank))
    return fail_as(ErrorKind::kConflict, "rank {} has ended", rank.value);
  const uint32_t index = job.record.place(rank).node;
  const Node& node = nodes_.at(job.host_of(Endpoint::of_node(index)));
  if (!node.link) return fail_as(ErrorKind::kUnavailable, "{} is out of contact", node.name());
  close(client, cut_off());
  const NodeQuestions::Ticket ticket = questions_.open<wire::ExecReply>(
      {job.id(), &node},
      [this, client](NodeQuestions::Ticket /*ticket*/, wire::ExecReply& answer) {
        handle_answer(client, answer);
      },
      [this, client](NodeQuestions::Ticket /*ticket*/, NodeQuestions::Loss loss) {
        close(client, explain_lost_session(loss));
      });
  sessions_[client] = {ticket, job.id(), index};
  return {};
}

void ExecRelay::handle_answer(ClientId client, wire::ExecReply& answer) {
  Session& session = sessions_.at(client);
  if (session.unanswered == 0) return;
  --session.unanswered;
  wire::Reply reply;
  *reply.mutable_exec() = std::move(answer);
  actions_.reply(client, std::move(reply));
}

void ExecRelay::close(ClientId client, const Error& why) {
  const auto entry = sessions_.extract(client);
  if (!entry) return;
  const Session& session = entry.mapped();
  questions_.close(session.ticket);
  if (session.unanswered > 0) actions_.reply(client, make_refusal(why));
  const Job* job = jobs_.find(session.job);
  if (wire::JobOrder* order = job == nullptr ? nullptr : jobs_.order_for(*job, session.node))
    order->mutable_order()->mutable_exec()->set_session(session.ticket);
}

void ExecRelay::client_gone(ClientId client) { close(client, cut_off()); }

void ExecRelay::link_gone(LinkId link) {
  auto next = sessions_.lower_bound({link, 0});
  while (next != sessions_.end() && next->first.link == link) close((next++)->first, cut_off());
}

}  // namespace rankd
