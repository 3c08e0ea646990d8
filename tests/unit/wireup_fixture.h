// A job's wire-up engines, one for each node, joined by a network that loses nothing.
#pragma once

#include <gtest/gtest.h>

#include <deque>

#include "lib/shepherd/wireup/engine.h"

namespace rankd {

class WiredJob {
 public:
  static constexpr uint32_t kRanksPerNode = 2;
  static constexpr const char* kNamespace = "ours";

  struct Node {
    Node(WiredJob& job, wire::Launch launch) : map(std::move(launch)), engine(map, host(job)) {}

    WireupEngine::Host host(WiredJob& job) {
      return {.clock = [&job] { return job.now_ns_; },
              .set_timer = [this, &job](int64_t delay_ns) { timer_ns = job.now_ns_ + delay_ns; },
              .transmit =
                  [&job](const PacketView& packet) {
                    job.packets_.push_back(packet.as_field(1).joined());
                  },
              .send = [this](const wire::RankRequest& request) { sent.push_back(request); },
              .on_first_connection = [this] { ++first_connections; },
              .on_phase_change = [] {},
              .on_abort =
                  [this](Rank rank, int code, std::string_view message, int64_t /*time_ns*/) {
                    told += fmt::format("{} aborted with {}: {};", rank.value, code, message);
                  },
              .write_output = [this](Rank /*rank*/, v1::Stream /*stream*/,
                                     std::string_view text) { told += text; },
              .signal_rank =
                  [this](Rank rank, int signal) {
                    told += fmt::format("signal {} to {};", signal, rank.value);
                  },
              .fail_job = [this](const Error& /*error*/) { told += "the job fails;"; }};
    }

    // Answers the last request, as the controller would.
    void answer(wire::Answer answer) {
      wire::Order order;
      answer.set_serial(sent.back().serial());
      *order.mutable_answer() = std::move(answer);
      engine.handle_order(order);
    }

    // What has gone to the controller, and what the host has been told.
    std::vector<wire::RankRequest> sent;
    std::string told;
    int first_connections = 0;
    int64_t timer_ns = kNever;
    JobMap map;
    WireupEngine engine;
  };

  static wire::Launch make_launch(uint32_t node, uint32_t node_count,
                                  const std::string& name_space) {
    wire::Launch launch;
    launch.set_name_space(name_space);
    launch.set_node(node);
    wire::Layout& layout = *launch.mutable_layout();
    layout.set_hosts(fmt::format("n[1-{}]", node_count));
    layout.set_size(node_count * kRanksPerNode);
    layout.add_app_sizes(layout.size());
    wire::Layout::Block& block = *layout.add_blocks();
    block.set_nodes(node_count);
    block.set_ranks(kRanksPerNode);
    block.set_rounds(1);
    for (uint32_t local = 0; local < kRanksPerNode; ++local) {
      launch.mutable_node_plan()->add_ranks(node * kRanksPerNode + local);
    }
    return launch;
  }

  explicit WiredJob(uint32_t node_count) {
    for (uint32_t node = 0; node < node_count; ++node) {
      nodes_.emplace_back(*this, make_launch(node, node_count, kNamespace));
    }
  }

  Node& operator[](uint32_t node) { return nodes_.at(node); }

  void deliver() {
    for (; !packets_.empty(); packets_.pop_front()) {
      const PacketView packet = PacketView::find(packets_.front(), 1).value();
      nodes_[packet.to().node().value()].engine.handle_packet(packet);
    }
  }

  void run_for(int64_t duration_ns) {
    for (const int64_t end_ns = now_ns_ + duration_ns; now_ns_ < end_ns;) {
      deliver();
      now_ns_ += 10 * kMillisecond;
      for (Node& node : nodes_) {
        if (node.timer_ns > now_ns_) continue;
        node.timer_ns = kNever;
        node.engine.tick();
      }
    }
    deliver();
  }

  void announce_deaths(const std::string& ranks) {
    wire::Order order;
    order.set_deaths(ranks);
    for (Node& node : nodes_) node.engine.handle_order(order);
  }

 private:
  int64_t now_ns_ = 0;
  std::deque<Node> nodes_;
  std::deque<std::string> packets_;
};

}  // namespace rankd
