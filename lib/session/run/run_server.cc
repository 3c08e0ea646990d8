#include "lib/session/run/run_server.h"

#include <unistd.h>

#include "lib/base/core/version.h"
#include "lib/base/os/unix_socket.h"
#include "lib/model/job/refusal.h"
#include "lib/model/job/request_properties.h"

namespace rankd {
namespace {

constexpr size_t kMostCallers = 256;
constexpr size_t kLongestCallerRequest = 8 << 20;
constexpr std::chrono::milliseconds kLastAnswerTime(500);

void send_reply(Connection& connection, wire::Reply reply) {
  wire::ToClient message;
  *message.mutable_reply() = std::move(reply);
  connection.send(message);
}

}  // namespace

RunServer::RunServer(Loop& loop, JobLink& cluster, Fd listener)
    : loop_(loop),
      cluster_(cluster),
      acceptor_(loop, std::move(listener), [this](Fd socket) { admit(std::move(socket)); }) {}

void RunServer::admit(Fd socket) {
  const Result<Credentials> user = peer_credentials(socket);
  if (!user || (user->uid != geteuid() && user->uid != 0) || callers_.size() >= kMostCallers)
    return;
  const auto caller = callers_.emplace(callers_.end());
  caller->connection.emplace(
      loop_, std::move(socket),
      Connection::Callbacks{[caller](std::string_view frame) { pass(*caller, frame); },
                            [this, caller] { close(caller); }},
      kLongestCallerRequest);
  caller->link = cluster_.open_another();
  caller->link->listen(
      {.on_reply =
           [caller](wire::Reply reply) { send_reply(*caller->connection, std::move(reply)); },
       .on_packet = [](const PacketView& /*packet*/) {},
       .on_lost =
           [caller](const Error& error) { send_reply(*caller->connection, make_refusal(error)); }});
}

void RunServer::pass(Caller& caller, std::string_view frame) {
  wire::FromClient message;
  if (decode_message(message, frame) && message.version() == kProtocolVersion &&
      properties_of(message.request()).scope == RequestProperties::Scope::kAnyRun) {
    caller.link->send(std::move(*message.mutable_request()));
  } else {
    send_reply(*caller.connection,
               make_refusal({ErrorKind::kUnsupported, "a rankrun does not serve this request"}));
  }
}

void RunServer::close(std::list<Caller>::iterator caller) {
  callers_.erase(caller);
  if (is_finishing_ && callers_.empty()) loop_.stop();
}

void RunServer::finish() {
  if (callers_.empty()) return;
  is_finishing_ = true;
  Timer limit(loop_, [this] { loop_.stop(); });
  limit.start(kLastAnswerTime);
  loop_.run();
}

}  // namespace rankd
