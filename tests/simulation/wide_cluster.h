// The real controller and many real NodeAgents, on simulated time and on links that never fail. It
// counts what passes between them.
#pragma once

#include <deque>

#include "tests/benchmarks/simulated_node.h"
#include "tests/benchmarks/simulated_user.h"
#include "tests/simulation/simulated_head.h"

namespace rankd {

class WideCluster {
 public:
  // Without pings and what goes to users.
  struct Traffic {
    size_t messages_up = 0;
    size_t messages_down = 0;
    size_t bytes_down = 0;
  };

  WideCluster(uint32_t nodes, uint32_t cores)
      : cores_(cores),
        topology_(Topology::from_description(fmt::format("core:{} pu:1", cores)).value()) {
    for (uint32_t number = 1; number <= nodes; ++number) {
      start(members_.emplace_back(), SimulatedNode::describe(number, *topology_));
    }
    tick();
    connect(nodes, 0, "old");
    run_for(kSecond);
  }

  SimulatedHead& head() { return head_; }
  void run_for(int64_t duration_ns) { time_.run_for(duration_ns); }
  Traffic drain_traffic() { return std::exchange(traffic_, {}); }
  // The last that the users' node and the others were given.
  const wire::Routes& launcher_routes() const { return launcher_routes_; }
  const wire::Routes& routes_of(size_t index) const { return members_.at(index).routes; }

  // The first `count` nodes connect from `host`, one in each gap. The users' node is the last.
  void connect(size_t count, int64_t gap_ns, const std::string& host) {
    for (size_t index = 0; index < count; ++index) {
      time_.after(static_cast<int64_t>(index) * gap_ns, [=, this] { connect(index, host); });
    }
  }

  // A rank for each core.
  const SimulatedUser& submit(const std::string& script) {
    v1::User owner;
    owner.set_uid(SimulatedHead::kOwner);
    users_.emplace_back(users_.size(), owner, script, members_.size(), cores_);
    send(members_.back(), users_.back().attach());
    return users_.back();
  }

  bool is_idle(size_t index) const { return members_.at(index).node->is_idle(); }

  // The node comes back at once, with nothing on its disk.
  void cut_power(uint32_t index) {
    wire::NodeDescription description = SimulatedNode::describe(index + 1, *topology_);
    description.set_boot_id("another");
    start(members_.at(index), std::move(description));
    connect(index, "old");
  }

  void release_ranks() {
    for (Member& member : members_) member.node->release_ranks();
  }

 private:
  static constexpr int64_t kLatency = kMillisecond / 10;

  struct Member {
    std::optional<SimulatedNode> node;
    LinkId link;
    wire::Routes routes;
  };

  void start(Member& member, wire::NodeDescription description) {
    member.node.emplace(
        std::move(description),
        SimulatedNode::Host{
            .clock = [this] { return time_.now_ns(); },
            .send = [this, &member](const wire::FromNode& message) { send(member, message); },
            .reset_link = [] { ADD_FAILURE() << "a node gave up its link"; },
            .post = [this](Timeline::Step task) { time_.after(0, std::move(task)); }});
  }

  void tick() {
    for (Member& member : members_) member.node->agent().tick();
    time_.after(10 * kMillisecond, [this] { tick(); });
  }

  void connect(size_t index, const std::string& host) {
    Member& member = members_[index];
    member.link = head_.new_link();
    head_.accept(member.link, {.name = "*", .host = host},
                 {.send =
                      [this, &member](const wire::ToNode& message) {
                        time_.after(kLatency, [this, &member, message] { take(member, message); });
                      },
                  .close = [&member] { member.node->agent().link_closed(); }});
    member.node->agent().link_opened();
  }

  void send(const Member& member, const wire::FromNode& message) {
    if (!message.has_ping() && !message.has_client_request()) ++traffic_.messages_up;
    time_.after(kLatency, [this, link = member.link, message] { head_.receive(link, message); });
  }

  void take(Member& member, const wire::ToNode& message) {
    if (message.has_client_reply()) {
      const wire::ClientReply& reply = message.client_reply();
      if (reply.has_routes()) launcher_routes_ = reply.routes();
      users_.at(reply.client()).take(reply.reply());
    } else if (!message.has_ping()) {
      ++traffic_.messages_down;
      traffic_.bytes_down += message.ByteSizeLong();
    }
    if (message.order().has_routes()) member.routes = message.order().routes();
    if (message.has_welcome() && &member == &members_.back()) {
      for (const SimulatedUser& user : users_) send(member, user.attach());
    }
    member.node->agent().receive(message);
  }

  uint32_t cores_;
  std::shared_ptr<const Topology> topology_;
  Timeline time_{0};
  SimulatedHead head_{time_};
  std::deque<Member> members_;
  std::deque<SimulatedUser> users_;
  Traffic traffic_;
  wire::Routes launcher_routes_;
};

}  // namespace rankd
