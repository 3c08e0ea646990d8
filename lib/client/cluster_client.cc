#include "lib/client/cluster_client.h"

#include "lib/base/os/unix_socket.h"
#include "lib/model/job/events.h"
#include "lib/model/job/refusal.h"

namespace rankd {

void ClusterClient::Inbox::poll() {
  // The link may stop the loop too, so keep running it until the posted task has run.
  bool has_polled = false;
  loop.post([&] {
    has_polled = true;
    loop.stop();
  });
  while (!has_polled) loop.run();
}

Result<ClusterClient> ClusterClient::connect(std::string socket_path, int64_t deadline_ms) {
  ClusterClient client(std::move(socket_path), deadline_ms);
  RANKD_TRY(client.ensure_connected());
  return client;
}

Result<wire::Reply> ClusterClient::call(wire::Request request) {
  RANKD_TRY(send(std::move(request)));
  return receive(true);
}

Result<> ClusterClient::watch(const v1::WatchJobRequest& request,
                              const std::function<bool(const v1::JobEvent&)>& on_event) {
  wire::Request watch;
  *watch.mutable_watch_job() = request;
  RANKD_TRY(send(std::move(watch)));
  // Every job has a first event, so a watch from the start must get its first reply promptly.
  for (bool is_due = request.offset() == 0;; is_due = false) {
    const wire::Reply reply = RANKD_TRY(receive(is_due || request.no_follow()));
    if (!reply.has_events()) return disconnect("it answered a watch with something else");
    for (const v1::JobEvent& event : events_of(reply)) {
      if (on_event(event)) continue;
      // Closing the connection is the only way to end a watch early.
      inbox_.reset();
      return {};
    }
    if (reply.events().last()) return {};
  }
}

Result<std::unique_ptr<JobLink>> ClusterClient::open_link(Loop& loop) const {
  Result<Fd> socket = connect_unix(socket_path_);
  if (socket) return link_over_socket(loop, socket_path_, *std::move(socket));
  if (is_local_run()) return fail_as(ErrorKind::kNotFound, "the job's rankrun has gone");
  return fail_as(ErrorKind::kUnavailable, "{}; is the cluster running?", socket.error().message);
}

Result<> ClusterClient::ensure_connected() {
  if (inbox_) {
    // rankd closes a connection that has been idle for a while.
    inbox_->poll();
    if (!inbox_->is_closed) return {};
    inbox_.reset();
  }
  auto opened = std::make_unique<Inbox>();
  Inbox& inbox = *opened;
  inbox.link = RANKD_TRY(open_link(inbox.loop));
  inbox.link->listen({.on_reply =
                          [&inbox](wire::Reply reply) {
                            inbox.replies.push_back(std::move(reply));
                            inbox.loop.stop();
                          },
                      .on_packet = [](const PacketView& /*packet*/) {},
                      .on_lost =
                          [&inbox](const Error& /*error*/) {
                            inbox.is_closed = true;
                            inbox.loop.stop();
                          }});
  inbox_ = std::move(opened);
  return {};
}

Result<> ClusterClient::send(wire::Request request) {
  RANKD_TRY(ensure_connected());
  inbox_->link->send(std::move(request));
  return {};
}

Result<wire::Reply> ClusterClient::receive(bool with_deadline) {
  Inbox& inbox = *inbox_;
  if (inbox.replies.empty() && !inbox.is_closed) {
    Timer deadline(inbox.loop, [&inbox] { inbox.loop.stop(); });
    if (with_deadline) deadline.start(std::chrono::milliseconds(deadline_ms_));
    inbox.loop.run();
  }
  // If this process was suspended past the deadline, the answer may be waiting unread.
  if (inbox.replies.empty()) inbox.poll();
  if (inbox.replies.empty()) {
    if (inbox.is_closed) return disconnect("it closed the connection");
    return disconnect(fmt::format("no answer in {} s", static_cast<double>(deadline_ms_) / 1000));
  }
  wire::Reply reply = std::move(inbox.replies.front());
  inbox.replies.pop_front();
  if (reply.has_refusal()) return Failure(error_of(reply.refusal()));
  return reply;
}

Failure ClusterClient::disconnect(std::string_view reason) {
  inbox_.reset();
  if (is_local_run())
    return fail_as(ErrorKind::kUnavailable, "cannot talk to the job's rankrun: {}", reason);
  return fail_as(ErrorKind::kUnavailable, "cannot talk to rankd at {}: {}", socket_path_, reason);
}

}  // namespace rankd
