#include "client/rankrun/job_link.h"

#include <optional>

#include "lib/base/version.h"
#include "lib/job/refusal.h"
#include "lib/loop/connection.h"
#include "lib/os/unix_socket.h"

namespace rankd {
namespace {

constexpr std::chrono::seconds kAnswerLimit(30);

class SocketLink : public JobLink {
 public:
  SocketLink(Loop& loop, std::string path) : loop_(loop), path_(std::move(path)) {}

  Result<> connect() {
    Result<Fd> socket = connect_unix(path_);
    if (!socket) {
      return fail_as(ErrorKind::kUnavailable, "the cluster does not answer: {}",
                     socket.error().message);
    }
    const auto on_close = [this] {
      connection_.reset();
      callbacks_.on_lost({ErrorKind::kUnavailable, "the rankd at " + path_ + " has gone"});
    };
    connection_.emplace(
        loop_, *std::move(socket),
        Connection::Callbacks{[this](std::string_view frame) { take_frame(frame); }, on_close});
    return {};
  }

  void send(wire::Request request) override {
    if (const Result<> connected = connection_ ? Result<>() : connect(); !connected) {
      loop_.post([this, error = connected.error()] { callbacks_.on_lost(error); });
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
  void take_frame(std::string_view frame) {
    if (const auto packet = PacketView::find(frame, wire::ToClient::kPacketFieldNumber)) {
      callbacks_.on_packet(*packet);
    } else if (wire::ToClient message; decode_message(message, frame) && message.has_reply()) {
      callbacks_.on_reply(std::move(*message.mutable_reply()));
    }
  }

  Loop& loop_;
  std::string path_;
  std::optional<Connection> connection_;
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
  if (*answer && (*answer)->has_refusal()) return Failure(error_of((*answer)->refusal()));
  return *std::move(answer);
}

Result<std::unique_ptr<JobLink>> link_to_cluster(Loop& loop, const std::string& socket_path) {
  auto link = std::make_unique<SocketLink>(loop, socket_path);
  RANKD_TRY(link->connect());
  return link;
}

}  // namespace rankd
