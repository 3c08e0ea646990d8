#include "daemon/node/peer_links.h"

#include <spdlog/spdlog.h>

namespace rankd {
namespace {

constexpr size_t kMostQueuedBytes = 16 << 20;
constexpr std::chrono::minutes kIdleTime(5);

}  // namespace

PeerLinks::PeerLinks(Loop& loop, Rpc& rpc, OnPacket on_packet)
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
  stream->listen({.on_message = [this](std::string_view message) { take(message); },
                  .on_close = [this, key](const std::string& /*why*/) { incoming_.erase(key); }});
  incoming_[key] = std::move(stream);
}

void PeerLinks::take(std::string_view message) {
  const auto packet = cut_at_last(message, wire::PeerPacket::kPacketFieldNumber);
  wire::PeerPacket rest;
  if (!packet || !rest.ParseFromString(packet->other_fields())) return;
  if (std::optional<Parcel> parcel = Parcel::decode(packet->value)) {
    on_packet_(JobId(rest.job()), rest.secret(), *std::move(parcel));
  }
}

void PeerLinks::send(const std::string& address, JobId job, const std::string& secret,
                     const Parcel& parcel) {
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
  if (link.stream->unsent_bytes() >= kMostQueuedBytes) return;
  wire::PeerPacket rest;
  rest.set_job(job.value);
  rest.set_secret(secret);
  link.stream->send_bytes(parcel.as_field(wire::PeerPacket::kPacketFieldNumber)
                              .after(rest.SerializeAsString())
                              .joined());
}

void PeerLinks::close_unused() {
  std::erase_if(outgoing_, [](const auto& entry) { return !entry.second.used; });
  for (auto& [address, link] : outgoing_) link.used = false;
  last_complaint_.clear();
}

}  // namespace rankd
