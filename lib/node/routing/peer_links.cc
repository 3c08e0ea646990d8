#include "lib/node/routing/peer_links.h"

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/base/sets/host_name.h"

namespace rankd {
namespace {

constexpr std::chrono::minutes kIdleTime(5);
constexpr int kTicksToFirstReport = 6;
constexpr int kTicksBetweenReports = 10;
// A job that waits for an answer repeats itself far more often than this.
constexpr int kMostQuietTicks = 4;

}  // namespace

PeerLinks::PeerLinks(Loop& loop, Dialer& dialer, Callbacks callbacks)
    : dialer_(dialer),
      callbacks_(std::move(callbacks)),
      ticker_(loop, [this] { tick(); }),
      sweep_(loop, [this] { close_unused(); }) {
  sweep_.repeat(kIdleTime);
}

void PeerLinks::accept(std::unique_ptr<RpcStream> stream) {
  RpcStream* key = stream.get();
  stream->listen({.on_message = [this](std::string_view message) { handle_message(message); },
                  .on_close = [this, key](const std::string& /*why*/) { incoming_.erase(key); }});
  incoming_[key] = std::move(stream);
}

void PeerLinks::handle_message(std::string_view message) {
  const auto field = cut_at_last(message, wire::PeerPacket::kPacketFieldNumber);
  wire::PeerPacket rest;
  if (!field || !rest.ParseFromString(field->other_fields())) return;
  if (std::optional<PacketView> packet = PacketView::decode(field->value)) {
    callbacks_.on_packet(JobId(rest.job()), rest.secret(), *std::move(packet));
  }
}

void PeerLinks::send(const std::string& address, JobId job, uid_t owner, const std::string& secret,
                     const PacketView& packet) {
  Outgoing& outgoing = outgoing_.try_emplace(address, dialer_, address).first->second;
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
  const auto complain = [&](const std::string& cause) {
    if (std::exchange(outgoing.complaint, cause) != cause && callbacks_.on_change)
      callbacks_.on_change(address, cause);
  };
  if (link.failing_ticks() == 0) complain("");
  for (auto& [key, sender] : outgoing.senders) {
    const auto [job, to] = key;
    sender.failing_ticks = std::min(sender.failing_ticks + 1, link.failing_ticks());
    const int since_first = sender.failing_ticks - kTicksToFirstReport;
    if (since_first < 0 || since_first % kTicksBetweenReports != 0) continue;
    complain(link.cause());
    const std::chrono::nanoseconds duration = PeerLink::kTick * sender.failing_ticks;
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

std::string reachable_address(const std::string& peer, const std::string& controller) {
  const Address node = parse_address(peer).value_or(Address());
  if (node.host != "127.0.0.1" && node.host != "[::1]") return peer;
  return fmt::format("{}:{}", parse_address(controller).value_or(node).host, node.port);
}

}  // namespace rankd
