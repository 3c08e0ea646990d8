#include "lib/node/routing/local_server.h"

#include <unistd.h>

#include "lib/base/core/text.h"
#include "lib/base/core/time.h"
#include "lib/base/core/version.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/unix_socket.h"
#include "lib/model/job/refusal.h"
#include "lib/model/job/request_properties.h"
#include "lib/model/job/tree.h"
#include "lib/model/job/user.h"
#include "lib/model/job/vanished_launcher.h"
#include "lib/node/routing/fair_sender.h"
#include "lib/node/supervise/node_runtime.h"

namespace rankd {
namespace {

constexpr size_t kMostConnectionsPerUser = 1024;
constexpr size_t kReserveConnections = 256;
// New clients may have taken the places of rankruns that lost their connections, and those rankruns
// must still get back in.
constexpr size_t kMostWithReturningLaunchers = 2 * kMostConnectionsPerUser;
// Below the limit of the link to the controller, which a request must never break.
constexpr size_t kLongestRequest = kMaxFrameBytes / 2;
constexpr int kMostUnanswered = 32;
constexpr size_t kMostUnsentBytes = 32 << 20;
constexpr size_t kMostUnsentBytesPerUser = 256 << 20;
// A connection that holds less than this is not worth adding up its user's others for.
constexpr size_t kSmallBacklog = 64 << 10;
// How long a client with no open request may stay connected.
constexpr int64_t kIdleLimit = 10 * kSecond;
constexpr int64_t kReserveIdleLimit = 3 * kSecond;

wire::ToClient refusal_for(const Error& error) {
  wire::ToClient message;
  *message.mutable_reply() = make_refusal(error);
  return message;
}

Error unavailable(const std::string& why) {
  return {ErrorKind::kUnavailable, "rankd cannot reach the controller: " + why};
}

Error too_many_connections(ErrorKind kind) {
  return {kind, fmt::format("you already have {} connections to this rankd; cancel some jobs, or "
                            "start them with --detach",
                            kMostConnectionsPerUser)};
}

// Whether the request is from a rankrun that comes back to its job after losing its connection.
bool is_return(const wire::Request& request) { return request.run().offset() > 0; }

bool is_new_job(const wire::Request& request) {
  return request.has_submit_job() || (request.has_run() && !is_return(request));
}

// Whether the request's client keeps the connection for as long as a job lasts.
bool is_lasting(const wire::Request& request) {
  return properties_of(request).handling == RequestProperties::Handling::kLasting;
}

}  // namespace

LocalServer::LocalServer(Loop& loop, Fd listener, bool personal, Callbacks callbacks)
    : loop_(loop),
      personal_(personal),
      callbacks_(std::move(callbacks)),
      names_(loop),
      acceptor_(loop, std::move(listener), [this](Fd socket) { accept(std::move(socket)); }),
      idle_timer_(loop, [this] { close_idle(); }) {}

void LocalServer::accept(Fd socket) {
  const Result<Credentials> caller = peer_credentials(socket);
  if (!caller) return;
  names_.find(caller->uid, [this, socket = std::move(socket),
                            user = *caller](const UserNames::Entry& entry) mutable {
    v1::User known = make_user(user, entry.name);
    known.mutable_member_of()->Add(entry.groups.begin(), entry.groups.end());
    admit(std::move(socket), std::move(known));
  });
}

void LocalServer::admit(Fd socket, v1::User user) {
  const uint64_t id = ++last_id_;
  const uid_t uid = user.uid();
  Client& client = clients_[id];
  client.user = std::move(user);
  client.last_active_ns = monotonic_ns();
  client.connection.emplace(
      loop_, std::move(socket),
      Connection::Callbacks{[this, id](std::string_view frame) { handle_frame(id, frame); },
                            [this, id] { close(id); }, [this, id] { check_memory(id); }},
      kLongestRequest);
  idle_timer_.start_unless_running(std::chrono::seconds(1));
  UserClients& own = by_user_[uid];
  (own.regular.size() < kMostConnectionsPerUser ? own.regular : own.reserve).insert(id);
  // The oldest connection has had the most time to ask, so the newcomer always gets in.
  if (own.reserve.size() > kReserveConnections) {
    expel(*own.reserve.begin(), too_many_connections(ErrorKind::kUnavailable));
  }
  if (personal_ && uid != geteuid()) {
    expel(id, {ErrorKind::kDenied,
               fmt::format("this cluster serves only its owner, uid {}", geteuid())});
  }
}

void LocalServer::handle_frame(uint64_t id, std::string_view frame) {
  Client& client = clients_.at(id);
  wire::FromClient message;
  if (auto packet = PacketView::find(frame, wire::FromClient::kPacketFieldNumber)) {
    packet->set_from(Endpoint::launcher());
    const auto routes = client.routes.find(packet->job());
    if (routes == client.routes.end()) return;
    callbacks_.route(routes->first, client.user.uid(), routes->second, *std::move(packet));
  } else if (!decode_message(message, frame) || !message.has_request()) {
    expel(id, {ErrorKind::kInvalid, "rankd cannot read that message"});
  } else if (message.version() != kProtocolVersion) {
    expel(id, {ErrorKind::kInvalid, fmt::format("rankd speaks protocol {} and this client {}",
                                                kProtocolVersion, message.version())});
  } else if (client.unanswered >= kMostUnanswered ||
             client.connection->unsent_bytes() > kMostUnsentBytes) {
    expel(id, {ErrorKind::kBusy, "too many requests are unanswered or unread"});
  } else {
    handle_request(id, client, std::move(*message.mutable_request()));
  }
}

// A lasting request cannot stay in the reserve.
Result<> LocalServer::find_room(uint64_t id, const wire::Request& request) {
  UserClients& own = by_user_.at(clients_.at(id).user.uid());
  if (!is_lasting(request) || !own.reserve.contains(id)) return {};
  if (own.regular.size() >=
      (is_return(request) ? kMostWithReturningLaunchers : kMostConnectionsPerUser)) {
    // A rankrun that is told this keeps trying, and so keeps its job.
    return Failure(
        too_many_connections(is_return(request) ? ErrorKind::kUnavailable : ErrorKind::kBusy));
  }
  own.regular.insert(own.reserve.extract(id));
  return {};
}

void LocalServer::handle_request(uint64_t id, Client& client, wire::Request request) {
  client.last_active_ns = monotonic_ns();
  if (request.has_run()) client.key = request.run().submit().idempotency_key();
  if (const Result<> room = find_room(id, request); !room) {
    expel(id, room.error());
    return;
  }
  Result<> taken = is_new_job(request) ? callbacks_.may_take_jobs() : Result<>();
  if (taken && outage_) taken = Failure(unavailable(*outage_));
  if (taken) taken = forward(id, client, std::move(request));
  if (!taken) client.connection->send(refusal_for(taken.error()));
}

Result<> LocalServer::forward(uint64_t id, Client& client, wire::Request request) {
  wire::FromNode message;
  wire::ClientRequest& forwarded = *message.mutable_client_request();
  forwarded.set_client(id);
  *forwarded.mutable_user() = client.user;
  const wire::Request& asked = *forwarded.mutable_request() = std::move(request);
  if (!callbacks_.to_controller(client.user.uid(), message)) {
    Error refusal = too_much_waiting();
    if (is_return(asked)) refusal.kind = ErrorKind::kUnavailable;
    return Failure(refusal);
  }
  client.known = true;
  client.submitting = asked.has_submit_job() || (asked.has_run() && client.job == JobId());
  ++client.unanswered;
  return {};
}

void LocalServer::handle_reply(wire::ClientReply reply) {
  const auto found = clients_.find(reply.client());
  if (found == clients_.end()) return;
  Client& client = found->second;
  if (reply.has_routes()) {
    const JobId job(reply.job());
    if (client.routes.empty()) client.job = job;
    client.routes[job] = std::move(*reply.mutable_routes());
    launchers_[job] = reply.client();
  }
  if (!reply.has_reply()) return;
  client.submitting = false;
  client.unanswered = std::max(client.unanswered - 1, 0);
  client.last_active_ns = monotonic_ns();
  if (reply.reply().has_events()) client.watching = !reply.reply().events().last();
  // A launcher is never closed for being slow: that would kill its job, and its backlog is at most
  // one job's events.
  if (client.job == JobId() && is_backed_up(client)) {
    close(reply.client());
    return;
  }
  wire::ToClient message;
  *message.mutable_reply() = std::move(*reply.mutable_reply());
  client.connection->send(message);
}

void LocalServer::deliver(JobId job, std::string_view secret, PacketView packet) {
  const auto found = launchers_.find(job);
  if (found == launchers_.end()) return;
  Client& client = clients_.at(found->second);
  if (!is_same_secret(client.routes.at(job).secret(), secret) ||
      client.connection->unsent_bytes() > kMostUnsentBytes || is_backed_up(client)) {
    return;
  }
  packet.set_job(job);
  client.connection->send_envelope(packet.as_field(wire::ToClient::kPacketFieldNumber));
}

void LocalServer::controller_found() {
  outage_.reset();
  acceptor_.pause(false);
  // The controller knows these jobs' launchers only by key, so each attaches and leaves again.
  for (wire::ClientRequest& request : std::exchange(vanished_, {})) {
    const uid_t user = request.user().uid();
    wire::FromNode attach;
    wire::FromNode leave;
    leave.set_client_gone(request.client());
    *attach.mutable_client_request() = std::move(request);
    callbacks_.to_controller(user, attach);
    callbacks_.to_controller(user, leave);
  }
}

void LocalServer::controller_lost(const std::string& why) {
  outage_ = why;
  acceptor_.pause(false);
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

size_t LocalServer::count_bytes(uid_t user, size_t (Connection::*bytes_of)() const) const {
  const UserClients& own = by_user_.at(user);
  size_t bytes = 0;
  for (const std::set<uint64_t>* ids : {&own.regular, &own.reserve}) {
    for (const uint64_t id : *ids) bytes += std::invoke(bytes_of, *clients_.at(id).connection);
  }
  return bytes;
}

// Whether the client is behind with its reading, while its user's clients together have more unread
// data than rankd keeps for one user.
bool LocalServer::is_backed_up(const Client& client) const {
  return client.connection->unsent_bytes() > kSmallBacklog &&
         count_bytes(client.user.uid(), &Connection::unsent_bytes) > kMostUnsentBytesPerUser;
}

void LocalServer::check_memory(uint64_t id) {
  Client& client = clients_.at(id);
  if (client.connection->unread_bytes() < (1 << 20)) return;
  // On a busy node, a long request may take longer than the idle limit to arrive.
  client.last_active_ns = monotonic_ns();
  if (count_bytes(client.user.uid(), &Connection::unread_bytes) > kLongestRequest + (4 << 20)) {
    expel(id, {ErrorKind::kBusy, "your unfinished requests take too much of rankd's memory"});
  }
}

void LocalServer::close_idle() {
  const int64_t now_ns = monotonic_ns();
  for (auto next = clients_.begin(); next != clients_.end();) {
    const auto& [id, client] = *next++;
    // A launcher may be suspended for any time, and closing it would kill its job.
    const bool is_busy = client.watching || client.unanswered > 0 || client.job != JobId() ||
                         client.connection->unsent_bytes() > 0;
    const int64_t idle_ns = is_busy ? 0 : now_ns - client.last_active_ns;
    if (idle_ns > kIdleLimit) {
      expel(id, {ErrorKind::kUnavailable, "rankd closed the connection, which was idle"});
    } else if (idle_ns > kReserveIdleLimit && by_user_.at(client.user.uid()).reserve.contains(id)) {
      expel(id, too_many_connections(ErrorKind::kUnavailable));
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
  UserClients& own = by_user_.at(client.user.uid());
  own.regular.erase(id);
  own.reserve.erase(id);
  for (const auto& [job, routes] : client.routes) {
    const auto found = launchers_.find(job);
    if (found != launchers_.end() && found->second == id) launchers_.erase(found);
  }
  if (client.known) {
    wire::FromNode message;
    message.set_client_gone(id);
    callbacks_.to_controller(client.user.uid(), message);
  } else if (client.job != JobId()) {
    wire::ClientRequest& request = vanished_.emplace_back();
    request.set_client(id);
    *request.mutable_user() = client.user;
    *request.mutable_request()->mutable_run() = attach_for_vanished_launcher(client.key);
    if (!outage_) controller_found();
  }
}

}  // namespace rankd
