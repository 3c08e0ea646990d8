#include "lib/controller/logic/actions.h"

#include <ranges>

namespace rankd {
namespace {

JobId subject_of(const wire::ToNode& message) {
  if (message.has_order()) return JobId(message.order().job());
  if (message.client_reply().has_routes()) return JobId(message.client_reply().job());
  const wire::Reply& reply = message.client_reply().reply();
  if (reply.has_submit_job()) return JobId(reply.submit_job().job());
  if (reply.has_attached()) return JobId(reply.attached().job());
  return reply.events().events().empty() ? JobId() : JobId(events_of(reply).front().job());
}

}  // namespace

void Changes::forget_node(const std::string& name) {
  std::erase_if(nodes, [&](const auto& node) { return node.description().name() == name; });
  forgotten_nodes.push_back(name);
}

wire::Events& Actions::events_for(ClientId client) {
  // Far enough to pass what one report causes: a message for each watcher, and one for its node.
  constexpr size_t kMessagesSearched = 64;
  for (auto& [link, message] :
       messages | std::views::reverse | std::views::take(kMessagesSearched)) {
    if (link != client.link) continue;
    if (message.client_reply().client() != client.serial ||
        !message.client_reply().reply().has_events()) {
      break;
    }
    return *message.mutable_client_reply()->mutable_reply()->mutable_events();
  }
  reply(client, {});
  return *messages.back().second.mutable_client_reply()->mutable_reply()->mutable_events();
}

void Actions::remove_jobs(const std::set<JobId>& jobs) {
  const auto is_listed = [&](const auto& stored) { return jobs.contains(JobId(stored.job())); };
  std::erase_if(changes.new_jobs, is_listed);
  std::erase_if(changes.ended_jobs, is_listed);
  std::erase_if(changes.events, [&](const PackedEvent& event) { return jobs.contains(event.job); });
  std::erase_if(changes.cluster_events, [&](const auto& event) { return is_listed(event.job()); });
  std::erase_if(changes.accounts, [&](const auto& account) { return jobs.contains(account.job); });
  std::erase_if(changes.doubted_jobs, [&](JobId job) { return jobs.contains(job); });
  std::erase_if(messages,
                [&](const Message& message) { return jobs.contains(subject_of(message.second)); });
}

}  // namespace rankd
