#include "lib/controller/logic/exec_relay.h"

#include "lib/model/job/preparation.h"
#include "lib/model/job/refusal.h"
#include "lib/model/job/revision.h"

namespace rankd {
namespace {

constexpr size_t kLargestExecRequest = 4 << 20;

}  // namespace

Result<> ExecRelay::pass(ClientId client, const Job& job, const wire::ExecRequest& request) {
  RANKD_TRY(job.check_running());
  if (request.ByteSizeLong() > kLargestExecRequest)
    return fail("a command may have at most {} MiB", kLargestExecRequest >> 20);
  if (request.has_start()) {
    if (request.start().argv().empty()) return fail("there is no command to run");
    if (only_carries_files(job.record.spec())) {
      return fail_as(ErrorKind::kConflict,
                     "job {} only keeps files, and has no core to run a command on",
                     job.id().value);
    }
    const Rank rank(request.rank());
    if (rank.value >= job.record.size())
      return fail("there is no rank {} in a job of {}", rank.value, job.record.size());
    if (job.record.has_ended(rank))
      return fail_as(ErrorKind::kConflict, "rank {} has ended", rank.value);
    const uint32_t index = job.record.place(rank).node;
    const Node& node = nodes_.at(job.host_of(Endpoint::of_node(index)));
    if (!node.link) return fail_as(ErrorKind::kUnavailable, "{} is out of contact", node.name());
    RANKD_TRY(node.check_revision(kRevisionOfExec));
    client_gone(client);
    sessions_[++last_id_] = {client, job.id(), index, *node.link};
    id_of_client_[client] = last_id_;
  }
  const auto id = id_of_client_.find(client);
  if (id == id_of_client_.end() || sessions_.at(id->second).job != job.id())
    return fail_as(ErrorKind::kConflict, "the command has been cut off");
  Session& session = sessions_.at(id->second);
  ++session.unanswered;
  wire::ExecOrder& order = *jobs_.order_for(job, session.node)->mutable_order()->mutable_exec();
  order.set_session(id->second);
  *order.mutable_request() = request;
  return {};
}

void ExecRelay::handle_answer(JobId job, const wire::ExecAnswer& answer) {
  const auto found = sessions_.find(answer.session());
  if (found == sessions_.end()) return;
  Session& session = found->second;
  if (session.job != job || session.unanswered == 0) return;
  --session.unanswered;
  wire::Reply reply;
  *reply.mutable_exec() = answer.reply();
  actions_.reply(session.client, std::move(reply));
}

void ExecRelay::close(Sessions::iterator session, const Error& why) {
  const auto& [id, ends] = *session;
  if (ends.unanswered > 0) actions_.reply(ends.client, make_refusal(why));
  const Job* job = jobs_.find(ends.job);
  if (wire::JobOrder* order = job == nullptr ? nullptr : jobs_.order_for(*job, ends.node))
    order->mutable_order()->mutable_exec()->set_session(id);
  id_of_client_.erase(ends.client);
  sessions_.erase(session);
}

void ExecRelay::client_gone(ClientId client) {
  if (const auto id = id_of_client_.find(client); id != id_of_client_.end())
    close(sessions_.find(id->second), {ErrorKind::kConflict, "the command has been cut off"});
}

void ExecRelay::link_gone(LinkId link) {
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    const auto session = next++;
    if (session->second.node_link == link || session->second.client.link == link)
      close(session, {ErrorKind::kUnavailable, "the rank's node went out of contact"});
  }
}

void ExecRelay::review(JobId job) {
  const Job* found = jobs_.find(job);
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    const auto session = next++;
    if (session->second.job != job) continue;
    if (found == nullptr || found->record.node(session->second.node).done)
      close(session, {ErrorKind::kConflict, "the command has ended with the job"});
  }
}

}  // namespace rankd
