#include "lib/client/job_link.h"

#include <optional>

#include "lib/base/core/version.h"
#include "lib/base/loop/connection.h"
#include "lib/base/os/unix_socket.h"
#include "lib/model/job/refusal.h"

namespace rankd {
namespace {

constexpr std::chrono::seconds kAnswerLimit(30);

class SocketLink : public JobLink {
 public:
  // `socket` is connected to `path` already, or empty.
  SocketLink(Loop& loop, std::string path, Fd socket)
      : loop_(loop),
        path_(std::move(path)),
        socket_(std::move(socket)),
        failure_timer_(loop, [this] {
          if (callbacks_.on_lost) callbacks_.on_lost(failure_);
        }) {}

  // The new link takes over this link's unused socket, so that a launch connects only once.
  std::unique_ptr<JobLink> open_another() override {
    return std::make_unique<SocketLink>(loop_, path_, std::move(socket_));
  }

  Result<> connect() {
    Result<Fd> socket = socket_ ? std::move(socket_) : connect_unix(path_);
    if (!socket) {
      return fail_as(ErrorKind::kUnavailable, "the cluster does not answer: {}",
                     socket.error().message);
    }
    socket_ = *std::move(socket);
    return {};
  }

  void send(wire::Request request) override {
    if (const Result<> connected = connection_ ? Result<>() : open(); !connected) {
      failure_ = connected.error();
      failure_timer_.start({});
      return;
    }
    wire::FromClient message;
    message.set_version(kProtocolVersion);
    *message.mutable_request() = std::move(request);
    connection_->send(message);
  }

  void send(PacketView packet) override {
    if (!connection_) return;
    connection_->send_envelope(packet.as_field(wire::FromClient::kPacketFieldNumber));
  }

 private:
  Result<> open() {
    RANKD_TRY(connect());
    // rankd closes idle connections. That is reported only if a listener is set.
    const auto on_close = [this] {
      connection_.reset();
      if (callbacks_.on_lost)
        callbacks_.on_lost({ErrorKind::kUnavailable, "the rankd at " + path_ + " has gone"});
    };
    connection_.emplace(
        loop_, std::move(socket_),
        Connection::Callbacks{[this](std::string_view frame) { handle_frame(frame); }, on_close});
    return {};
  }

  void handle_frame(std::string_view frame) {
    if (!callbacks_.on_reply) return;
    if (const auto packet = PacketView::find(frame, wire::ToClient::kPacketFieldNumber)) {
      callbacks_.on_packet(*packet);
    } else if (wire::ToClient message; decode_message(message, frame) && message.has_reply()) {
      callbacks_.on_reply(std::move(*message.mutable_reply()));
    }
  }

  Loop& loop_;
  std::string path_;
  // A socket that is connected, but has not been used yet.
  Fd socket_;
  std::optional<Connection> connection_;
  Error failure_;
  Timer failure_timer_;
};

}  // namespace

Result<wire::Reply> JobLink::call(Loop& loop, wire::Request request) {
  std::optional<Result<wire::Reply>> answer;
  const auto settle = [&](Result<wire::Reply> result) {
    if (!answer) answer = std::move(result);
    loop.stop();
  };
  Timer limit(loop, [&] {
    settle(fail_as(ErrorKind::kUnavailable, "the cluster did not answer within {} s",
                   kAnswerLimit.count()));
  });
  limit.start(kAnswerLimit);
  // A request whose answer was lost may have been carried out, so only a real answer will do.
  bool in_doubt = false;
  Timer retry(loop, [&] { send(request); });
  const auto ask_again = [&] {
    in_doubt = true;
    retry.start(std::chrono::milliseconds(100));
  };
  const auto on_reply = [&](wire::Reply reply) {
    if (in_doubt && error_of(reply.refusal()).kind == ErrorKind::kUnavailable) {
      ask_again();
    } else {
      settle(std::move(reply));
    }
  };
  listen({.on_reply = on_reply,
          .on_packet = [](const PacketView& /*packet*/) {},
          .on_lost = [&](const Error& /*error*/) { ask_again(); }});
  send(request);
  loop.run();
  listen({});
  if (!answer) return fail("the wait for the cluster was interrupted");
  if (*answer && (*answer)->has_refusal()) return Failure(error_of((*answer)->refusal()));
  return *std::move(answer);
}

Result<std::unique_ptr<JobLink>> link_to_cluster(Loop& loop, const std::string& socket_path) {
  auto link = std::make_unique<SocketLink>(loop, socket_path, Fd());
  RANKD_TRY(link->connect());
  return link;
}

std::unique_ptr<JobLink> link_over_socket(Loop& loop, std::string socket_path, Fd socket) {
  return std::make_unique<SocketLink>(loop, std::move(socket_path), std::move(socket));
}

}  // namespace rankd
