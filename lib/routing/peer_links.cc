#include "lib/routing/peer_links.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "lib/base/text.h"

namespace rankd {
namespace {

constexpr std::chrono::minutes kIdleTime(5);
constexpr int kTicksToFirstReport = 6;
constexpr int kTicksBetweenReports = 10;
// A job that waits for an answer repeats itself far more often than this.
constexpr int kMostQuietTicks = 4;

}  // namespace

PeerLinks::PeerLinks(Loop& loop, Rpc& rpc, Callbacks callbacks)
    : rpc_(rpc),
      callbacks_(std::move(callbacks)),
      ticker_(loop, [this] { tick(); }),
      sweep_(loop, [this] { close_unused(); }) {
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
  const auto field = cut_at_last(message, wire::PeerPacket::kPacketFieldNumber);
  wire::PeerPacket rest;
  if (!field || !rest.ParseFromString(field->other_fields())) return;
  if (std::optional<PacketView> packet = PacketView::decode(field->value)) {
    callbacks_.on_packet(JobId(rest.job()), rest.secret(), *std::move(packet));
  }
}

void PeerLinks::send(const std::string& address, JobId job, uid_t owner, const std::string& secret,
                     const PacketView& packet) {
  Outgoing& outgoing = outgoing_.try_emplace(address, rpc_, address).first->second;
  outgoing.used = true;
  outgoing.senders[{job, packet.to()}].quiet_ticks = 0;
  ticker_.start_unless_running(PeerLink::kTick);
  if (!outgoing.link.prepare(owner)) return;
  wire::PeerPacket rest;
  rest.set_job(job.value);
  rest.set_secret(secret);
  outgoing.link.send(owner, packet.as_field(wire::PeerPacket::kPacketFieldNumber)
                                .after(rest.SerializeAsString())
                                .joined());
}

void PeerLinks::tick() {
  for (auto& [address, outgoing] : outgoing_) {
    for (auto& [key, sender] : outgoing.senders) ++sender.quiet_ticks;
    std::erase_if(outgoing.senders,
                  [](const auto& entry) { return entry.second.quiet_ticks > kMostQuietTicks; });
    if (outgoing.senders.empty()) continue;
    ticker_.start_unless_running(PeerLink::kTick);
    outgoing.link.tick();
    report(address, outgoing);
  }
}

void PeerLinks::report(const std::string& address, Outgoing& outgoing) {
  const PeerLink& link = outgoing.link;
  if (link.failing_ticks() == 0 && !std::exchange(outgoing.complaint, {}).empty()) {
    spdlog::info("the link to the node at {} works again", address);
  }
  for (auto& [key, sender] : outgoing.senders) {
    const auto [job, to] = key;
    sender.failing_ticks = std::min(sender.failing_ticks + 1, link.failing_ticks());
    const int since_first = sender.failing_ticks - kTicksToFirstReport;
    if (since_first < 0 || since_first % kTicksBetweenReports != 0) continue;
    if (std::exchange(outgoing.complaint, link.cause()) != link.cause()) {
      spdlog::warn("no link to the node at {}: {}", address, link.cause());
    }
    const std::chrono::nanoseconds duration = PeerLink::kTick * sender.failing_ticks;
    spdlog::debug("job {} has not reached {} for {} ms", job.value, address,
                  duration.count() / 1'000'000);
    wire::Unreachable message;
    message.set_job(job.value);
    message.set_to(to.to_wire());
    message.set_address(address);
    message.set_why(to_valid_utf8(link.cause()));
    message.set_duration_ns(duration.count());
    callbacks_.on_unreachable(std::move(message));
  }
}

void PeerLinks::close_unused() {
  std::erase_if(outgoing_, [](const auto& entry) { return !entry.second.used; });
  for (auto& [address, outgoing] : outgoing_) outgoing.used = false;
}

}  // namespace rankd
