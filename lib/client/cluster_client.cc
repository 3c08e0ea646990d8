#include "lib/client/cluster_client.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "lib/base/core/version.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/unix_socket.h"
#include "lib/model/job/events.h"

namespace rankd {
namespace {

constexpr int64_t kNsPerMs = 1'000'000;

Failure refusal_failure(const wire::Refusal& refusal) {
  // A newer daemon may know more kinds.
  const uint32_t kind = std::min(refusal.kind(), static_cast<uint32_t>(ErrorKind::kSystem));
  return Failure(Error{static_cast<ErrorKind>(kind), refusal.message()});
}

}  // namespace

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
  // Every job has a first event, so a watch from the start is owed a prompt answer.
  for (bool owed = request.offset() == 0;; owed = false) {
    const wire::Reply reply = RANKD_TRY(receive(owed || request.no_follow()));
    if (!reply.has_events()) return broken("it answered a watch with something else");
    for (const v1::JobEvent& event : events_of(reply)) {
      if (on_event(event)) continue;
      // Closing the connection is the only way to end a watch early.
      socket_ = Fd();
      return {};
    }
    if (reply.events().last()) return {};
  }
}

Result<v1::ListNodesResponse> ClusterClient::list_nodes(bool with_topologies) {
  v1::ListNodesResponse all;
  wire::Request request;
  request.mutable_list_nodes()->set_with_topologies(with_topologies);
  do {
    wire::Reply reply = RANKD_TRY(call(request));
    v1::ListNodesResponse& page = *reply.mutable_list_nodes();
    for (v1::Node& node : *page.mutable_nodes()) {
      node.set_topology(node.topology() + all.topologies_size());
      *all.add_nodes() = std::move(node);
    }
    all.mutable_topologies()->MergeFrom(page.topologies());
    request.mutable_list_nodes()->set_page_token(page.next_page_token());
  } while (!request.list_nodes().page_token().empty());
  return all;
}

Result<std::vector<v1::JobSummary>> ClusterClient::list_jobs(bool active_only, size_t limit) {
  std::vector<v1::JobSummary> all;
  wire::Request request;
  request.mutable_list_jobs()->set_active_only(active_only);
  do {
    const wire::Reply reply = RANKD_TRY(call(request));
    const v1::ListJobsResponse& page = reply.list_jobs();
    all.insert(all.end(), page.jobs().begin(), page.jobs().end());
    request.mutable_list_jobs()->set_page_token(page.next_page_token());
  } while (!request.list_jobs().page_token().empty() && all.size() < limit);
  all.resize(std::min(all.size(), limit));
  return all;
}

Result<Fd> ClusterClient::release_socket() {
  RANKD_TRY(ensure_connected());
  return std::move(socket_);
}

Result<> ClusterClient::ensure_connected() {
  if (socket_) return {};
  Result<Fd> socket = connect_unix(socket_path_);
  if (!socket && is_local_run()) return fail_as(ErrorKind::kNotFound, "the job's rankrun has gone");
  if (!socket) {
    return fail_as(ErrorKind::kUnavailable, "{}; is the cluster running?", socket.error().message);
  }
  socket_ = std::move(*socket);
  decoder_ = FrameDecoder();
  return {};
}

Result<> ClusterClient::send(wire::Request request) {
  // rankd closes idle connections. Between calls, only that makes the socket readable.
  pollfd idle{.fd = socket_.get(), .events = POLLIN};
  if (socket_ && poll(&idle, 1, 0) > 0 && (idle.revents & POLLHUP) != 0) socket_ = Fd();
  RANKD_TRY(ensure_connected());

  wire::FromClient message;
  message.set_version(kProtocolVersion);
  *message.mutable_request() = std::move(request);
  const std::string frame = encode_frame(message);
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t count = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    // A daemon that refuses a caller says why and closes, which receive() finds.
    if (count < 0 && errno == EPIPE) break;
    if (count < 0 && errno != EINTR) return broken(std::strerror(errno));
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return {};
}

Result<wire::Reply> ClusterClient::receive(bool with_deadline) {
  std::optional<int64_t> deadline_ns;
  if (with_deadline) deadline_ns = monotonic_ns() + deadline_ms_ * kNsPerMs;
  while (true) {
    const Result<std::optional<std::string_view>> frame = decoder_.next();
    if (!frame) return broken(frame.error().message);
    if (!*frame) {
      RANKD_TRY(read_more(deadline_ns));
      continue;
    }
    wire::ToClient message;
    if (!decode_message(message, **frame)) return broken("its answer is malformed");
    if (!message.has_reply()) continue;
    if (message.reply().has_refusal()) return refusal_failure(message.reply().refusal());
    return std::move(*message.mutable_reply());
  }
}

Result<> ClusterClient::read_more(std::optional<int64_t> deadline_ns) {
  const int64_t wait_ms =
      deadline_ns ? std::max<int64_t>(0, (*deadline_ns - monotonic_ns()) / kNsPerMs) : -1;
  pollfd readable{.fd = socket_.get(), .events = POLLIN};
  const int ready = poll(&readable, 1, static_cast<int>(wait_ms));
  if (ready == 0) {
    return broken(fmt::format("no answer in {} s", static_cast<double>(deadline_ms_) / 1000));
  }
  const std::span<char> space = decoder_.space();
  const ssize_t count = ready < 0 ? -1 : recv(socket_.get(), space.data(), space.size(), 0);
  if (count == 0) return broken("it closed the connection");
  if (count < 0 && errno != EINTR) return broken(std::strerror(errno));
  decoder_.filled(std::max<ssize_t>(count, 0));
  return {};
}

Failure ClusterClient::broken(std::string_view reason) {
  socket_ = Fd();
  if (is_local_run())
    return fail_as(ErrorKind::kUnavailable, "cannot talk to the job's rankrun: {}", reason);
  return fail_as(ErrorKind::kUnavailable, "cannot talk to rankd at {}: {}", socket_path_, reason);
}

}  // namespace rankd
