#include "daemon/node/peer_links.h"

#include <spdlog/spdlog.h>

#include "lib/loop/frame.h"

namespace rankd {
namespace {

constexpr size_t kMostQueuedBytes = 16 << 20;
constexpr std::chrono::minutes kIdleTime(5);

}  // namespace

PeerLinks::PeerLinks(Loop& loop, Rpc& rpc, std::function<void(wire::PeerPacket)> on_packet)
    : rpc_(rpc), on_packet_(std::move(on_packet)), sweep_(loop, [this] { close_unused(); }) {
  sweep_.repeat(kIdleTime);
}

void PeerLinks::accept(const std::string& method, const RpcPeer& peer,
                       std::unique_ptr<RpcStream> stream) {
  if (method != kPeerMethod) {
    stream->finish(fail_as(ErrorKind::kUnsupported, "this is a rankd; the API is on rankctld"));
    return;
  }
  if (peer.role != CertificateRole::kNode && peer.role != CertificateRole::kLogin) {
    stream->finish(fail_as(ErrorKind::kDenied, "a peer needs a node or login certificate"));
    return;
  }
  RpcStream* key = stream.get();
  stream->listen({.on_message =
                      [this](std::string_view bytes) {
                        wire::PeerPacket packet;
                        if (decode_message(packet, bytes)) on_packet_(std::move(packet));
                      },
                  .on_close = [this, key](const std::string& /*why*/) { incoming_.erase(key); }});
  incoming_[key] = std::move(stream);
}

void PeerLinks::send(const std::string& address, const wire::PeerPacket& packet) {
  Outgoing& link = outgoing_[address];
  if (!link.stream) {
    link.stream = rpc_.call(address, CertificateRole::kNode, kPeerMethod);
    link.stream->listen({.on_message = [](std::string_view /*bytes*/) {},
                         .on_close =
                             [this, address](const std::string& why) {
                               if (std::exchange(last_complaint_, address) != address) {
                                 spdlog::warn("no link to the node at {}: {}", address, why);
                               }
                               outgoing_.erase(address);
                             }});
  }
  link.used = true;
  if (link.stream->unsent_bytes() < kMostQueuedBytes) link.stream->send(packet);
}

void PeerLinks::close_unused() {
  std::erase_if(outgoing_, [](const auto& entry) { return !entry.second.used; });
  for (auto& [address, link] : outgoing_) link.used = false;
  last_complaint_.clear();
}

}  // namespace rankd
