#include "daemon/node/local_server.h"

#include <unistd.h>

#include "lib/base/time.h"
#include "lib/base/version.h"
#include "lib/job/refusal.h"
#include "lib/job/tree.h"
#include "lib/job/user.h"
#include "lib/os/clock.h"
#include "lib/os/unix_socket.h"
#include "lib/os/users.h"
#include "lib/supervise/node_runtime.h"

namespace rankd {
namespace {

constexpr size_t kMostConnectionsPerUser = 1024;
// Below the limit of the link to the controller, which a request must never break.
constexpr size_t kLongestRequest = kMaxFrameBytes / 2;
constexpr int kMostUnanswered = 32;
constexpr size_t kMostUnsentBytes = 32 << 20;
// For a client that has nothing open.
constexpr int64_t kIdleLimit = 10 * kSecond;

wire::ToClient refusal_for(const Error& error) {
  wire::ToClient message;
  *message.mutable_reply() = make_refusal(error);
  return message;
}

Error unavailable(const std::string& why) {
  return {ErrorKind::kUnavailable, "rankd cannot reach the controller: " + why};
}

}  // namespace

LocalServer::LocalServer(Loop& loop, Fd listener, bool personal, Callbacks callbacks)
    : loop_(loop),
      personal_(personal),
      callbacks_(std::move(callbacks)),
      acceptor_(loop, std::move(listener), [this](Fd socket) { accept(std::move(socket)); }),
      idle_timer_(loop, [this] { close_idle(); }) {}

void LocalServer::accept(Fd socket) {
  const Result<Credentials> caller = peer_credentials(socket);
  if (!caller) return;
  const uint64_t id = ++last_id_;
  Client& client = clients_[id];
  client.user = make_user(*caller, "");
  client.last_active_ns = monotonic_ns();
  client.connection.emplace(
      loop_, std::move(socket),
      Connection::Callbacks{[this, id](std::string_view frame) { take_frame(id, frame); },
                            [this, id] { close(id); }, [this, id] { check_memory(id); }},
      kLongestRequest);
  idle_timer_.start_unless_running(std::chrono::seconds(1));
  if (++connections_of_[caller->uid] > kMostConnectionsPerUser) {
    expel(id, {ErrorKind::kBusy, fmt::format("you already have {} connections to this rankd",
                                             kMostConnectionsPerUser)});
  } else if (personal_ && caller->uid != geteuid()) {
    expel(id, {ErrorKind::kDenied,
               fmt::format("this cluster serves only its owner, uid {}", geteuid())});
  }
}

void LocalServer::take_frame(uint64_t id, std::string_view frame) {
  Client& client = clients_.at(id);
  wire::FromClient message;
  if (auto parcel = Parcel::find(frame, wire::FromClient::kPacketFieldNumber)) {
    parcel->label.set_from(kTerminal);
    const auto routes = client.routes.find(JobId(parcel->label.job()));
    if (routes == client.routes.end()) return;
    callbacks_.route(routes->first, routes->second, *std::move(parcel));
  } else if (!decode_message(message, frame) || !message.has_request()) {
    expel(id, {ErrorKind::kInvalid, "rankd cannot read that message"});
  } else if (message.version() != kProtocolVersion) {
    expel(id, {ErrorKind::kInvalid, fmt::format("rankd speaks protocol {} and this client {}",
                                                kProtocolVersion, message.version())});
  } else if (client.unanswered >= kMostUnanswered ||
             client.connection->unsent_bytes() > kMostUnsentBytes) {
    expel(id, {ErrorKind::kBusy, "too many requests are unanswered or unread"});
  } else {
    take_request(id, client, std::move(*message.mutable_request()));
  }
}

void LocalServer::take_request(uint64_t id, Client& client, wire::Request request) {
  client.last_active_ns = monotonic_ns();
  if (request.has_run()) client.key = request.run().submit().idempotency_key();
  if (outage_) {
    client.connection->send(refusal_for(unavailable(*outage_)));
    return;
  }
  if (client.user.name().empty()) client.user.set_name(to_valid_utf8(user_name(client.user.uid())));
  client.known = true;
  client.submitting = request.has_submit_job() || (request.has_run() && client.job == JobId());
  ++client.unanswered;
  wire::FromNode message;
  wire::ClientRequest& forwarded = *message.mutable_client_request();
  forwarded.set_client(id);
  *forwarded.mutable_user() = client.user;
  *forwarded.mutable_request() = std::move(request);
  callbacks_.to_controller(std::move(message));
}

void LocalServer::take_reply(wire::ClientReply reply) {
  const auto found = clients_.find(reply.client());
  if (found == clients_.end()) return;
  Client& client = found->second;
  if (reply.has_routes()) {
    const JobId job(reply.job());
    if (client.routes.empty()) client.job = job;
    client.routes[job] = std::move(*reply.mutable_routes());
    terminals_[job] = reply.client();
  }
  if (!reply.has_reply()) return;
  client.submitting = false;
  client.unanswered = std::max(client.unanswered - 1, 0);
  client.last_active_ns = monotonic_ns();
  if (reply.reply().has_events()) client.watching = !reply.reply().events().last();
  wire::ToClient message;
  *message.mutable_reply() = std::move(*reply.mutable_reply());
  client.connection->send(message);
}

void LocalServer::deliver(JobId job, std::string_view secret, Parcel parcel) {
  const auto found = terminals_.find(job);
  if (found == terminals_.end()) return;
  Client& client = clients_.at(found->second);
  if (!is_same_secret(client.routes.at(job).secret(), secret) ||
      client.connection->unsent_bytes() > kMostUnsentBytes) {
    return;
  }
  parcel.label.set_job(job.value);
  client.connection->send_envelope(parcel.as_field(wire::ToClient::kPacketFieldNumber));
}

void LocalServer::controller_found() {
  outage_.reset();
  // The controller knows these jobs' terminals only by key, so each attaches and leaves again.
  for (wire::ClientRequest& request : std::exchange(vanished_, {})) {
    wire::FromNode attach;
    wire::FromNode leave;
    leave.set_client_gone(request.client());
    *attach.mutable_client_request() = std::move(request);
    callbacks_.to_controller(std::move(attach));
    callbacks_.to_controller(std::move(leave));
  }
}

void LocalServer::controller_lost(const std::string& why) {
  outage_ = why;
  for (auto next = clients_.begin(); next != clients_.end();) {
    auto& [id, client] = *next++;
    client.known = false;
    // The job may have been stored. A refusal would say that it was not, so its client is left to
    // ask again, as it does when we die.
    if (client.submitting) {
      close(id);
      continue;
    }
    if (client.watching || client.unanswered > 0) {
      client.connection->send(refusal_for(unavailable(why)));
    }
    client.watching = false;
    client.unanswered = 0;
    client.last_active_ns = monotonic_ns();
  }
}

void LocalServer::check_memory(uint64_t id) {
  Client& client = clients_.at(id);
  if (client.connection->unread_bytes() < (1 << 20)) return;
  // On a busy node, a long request may take longer than the idle limit to arrive.
  client.last_active_ns = monotonic_ns();
  size_t bytes = 0;
  for (const auto& [other_id, other] : clients_) {
    if (other.user.uid() == client.user.uid()) bytes += other.connection->unread_bytes();
  }
  if (bytes > kLongestRequest + (4 << 20)) {
    expel(id, {ErrorKind::kBusy, "your unfinished requests take too much of rankd's memory"});
  }
}

void LocalServer::close_idle() {
  const int64_t now_ns = monotonic_ns();
  for (auto next = clients_.begin(); next != clients_.end();) {
    const auto& [id, client] = *next++;
    // A terminal may be suspended for any time, and closing it would kill its job.
    const bool is_busy = client.watching || client.unanswered > 0 || client.job != JobId() ||
                         client.connection->unsent_bytes() > 0;
    if (!is_busy && now_ns - client.last_active_ns > kIdleLimit) {
      expel(id, {ErrorKind::kUnavailable, "rankd closed the connection, which was idle"});
    }
  }
  if (!clients_.empty()) idle_timer_.start(std::chrono::seconds(1));
}

void LocalServer::expel(uint64_t id, const Error& why) {
  clients_.at(id).connection->send(refusal_for(why));
  close(id);
}

void LocalServer::close(uint64_t id) {
  const auto entry = clients_.extract(id);
  const Client& client = entry.mapped();
  if (--connections_of_[client.user.uid()] == 0) connections_of_.erase(client.user.uid());
  for (const auto& [job, routes] : client.routes) {
    const auto found = terminals_.find(job);
    if (found != terminals_.end() && found->second == id) terminals_.erase(found);
  }
  if (client.known) {
    wire::FromNode message;
    message.set_client_gone(id);
    callbacks_.to_controller(std::move(message));
  } else if (client.job != JobId()) {
    wire::ClientRequest& request = vanished_.emplace_back();
    request.set_client(id);
    *request.mutable_user() = client.user;
    wire::RunRequest& run = *request.mutable_request()->mutable_run();
    run.mutable_submit()->set_idempotency_key(client.key);
    run.set_offset(UINT64_MAX);
    if (!outage_) controller_found();
  }
}

}  // namespace rankd
