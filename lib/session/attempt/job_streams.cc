#include "lib/session/attempt/job_streams.h"

#include <algorithm>

#include "lib/model/command/rank_command.h"
#include "lib/net/channel/launcher_protocol.h"

namespace rankd {
namespace {

constexpr std::chrono::milliseconds kTick(Channel::kTickMs);

}  // namespace

JobStreams::JobStreams(SessionClock& clock, JobLink& link, StandardInput* input,
                       Callbacks callbacks)
    : link_(link),
      input_(input),
      callbacks_(std::move(callbacks)),
      tick_timer_(clock.make_timer([this] { tick(); })) {}

void JobStreams::open(const JobRecord& job) {
  job_ = job.id();
  node_count_ = job.plan().nodes_size();
  const auto ranks = parse_rank_selection(job.spec().streams().stdin_ranks(), job.size());
  for (const Rank rank : ranks.value_or(RankSet())) readers_.insert(job.place(rank).node);
  read_input();
}

Channel& JobStreams::channel(JobId job, uint32_t node) {
  const auto transmit = [this, job, node](wire::Segment segment, std::string_view payload) {
    PacketView packet(Endpoint::of_node(node), std::move(segment), payload);
    packet.set_job(job);
    link_.send(std::move(packet));
  };
  return channels_.try_emplace({job, node}, launcher_window(node_count_), transmit).first->second;
}

void JobStreams::handle_packet(const PacketView& packet) {
  const std::optional<uint32_t> node = packet.from().node();
  if (node_count_ == 0 || !node) return;
  Channel& from = channel(packet.job(), *node);
  if (from.receive(packet.segment(), packet.payload())) {
    callbacks_.on_output(packet.job(), packet.payload(),
                         [&from, bytes = packet.payload().size()] { from.consume(bytes); });
  }
  read_input();
}

void JobStreams::close_node(uint32_t node) {
  if (readers_.erase(node) > 0) read_input();
}

void JobStreams::tick() {
  for (const uint32_t node : readers_) {
    channel(node).tick();
    if (!channel(node).settled()) tick_timer_->start_unless_running(kTick);
  }
}

void JobStreams::read_input() {
  if (reading_ || readers_.empty() ||
      !std::ranges::all_of(readers_, [this](uint32_t node) { return channel(node).has_room(); })) {
    return;
  }
  reading_ = true;
  input_->read([this](const std::string& message) {
    send_to_readers(message);
    reading_ = message.front() == kInputEnd;
    if (reading_ && callbacks_.on_input_end) callbacks_.on_input_end();
    read_input();
  });
}

void JobStreams::resize_terminal(const v1::WindowSize& size) {
  send_to_readers(kInputWindow + size.SerializeAsString());
}

void JobStreams::send_to_readers(const std::string& message) {
  for (const uint32_t node : readers_) channel(node).send(message);
  tick_timer_->start_unless_running(kTick);
}

}  // namespace rankd
