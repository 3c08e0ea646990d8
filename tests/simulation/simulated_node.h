// The real NodeAgent, hosted as rankd hosts it, with simulated shepherds that outlive it. It fails
// the test at the moment that a core is granted twice or an unstored status is acknowledged.
#pragma once

#include <gtest/gtest.h>

#include "lib/node/agent/node_agent.h"
#include "tests/simulation/simulated_head.h"
#include "tests/simulation/simulated_shepherd.h"

namespace rankd {

class SimulatedNode : private Machine {
 public:
  struct Callbacks {
    std::function<Program(const wire::Launch&)> program_of;
    std::function<SimulatedNode&(const std::string& address)> node_at;
    // For the clients of its local socket.
    std::function<void()> on_welcome;
    std::function<void(const wire::ClientReply&)> on_reply;
    std::function<void(uint64_t client, JobId, const PacketView&)> on_packet;
  };

  SimulatedNode(Timeline& time, SimulatedHead& head, Truth& truth, const std::string& name,
                std::shared_ptr<const Topology> topology, Callbacks callbacks)
      : time_(time),
        head_(head),
        truth_(truth),
        peer_{.name = name, .topology = std::move(topology)},
        callbacks_(std::move(callbacks)),
        takes_claims_(time.one_in(2)),
        prepares_jobs_(time.one_in(2)),
        clock_offset_ns_(time.below(1800 * kSecond) - 900 * kSecond) {
    start();
  }

  bool registered() const { return agent_ && agent_->registered(); }
  bool is_idle() const {
    return registered() && shepherds_.empty() && claims_.empty() && preparations_.empty();
  }

  void send(wire::FromNode message) override {
    up_->carry(
        [this, link = link_, message = std::move(message)] { head_.receive(link, message); });
  }

  void cut_cable(int64_t duration_ns) {
    cut_until_ns_ = std::max(cut_until_ns_, time_.now_ns() + duration_ns);
  }

  // Both still reach the controller.
  void block_packets_to(const SimulatedNode& peer, int64_t duration_ns) {
    peers_[peer.peer_.name].blocked_until_ns = time_.now_ns() + duration_ns;
  }

  void route_from_client(JobId job, PacketView packet) {
    packet.set_from(Endpoint::launcher());
    if (launchers_.contains(job)) route(job, launchers_[job].routes(), packet);
  }

  void crash(int64_t down_ns) {
    if (!agent_) return;
    hang_up();
    agent_.reset();
    daemon_.end();
    claims_.clear();
    preparations_.clear();
    launchers_.clear();
    for (auto& [job, shepherd] : shepherds_) shepherd.controller_lost();
    time_.after(down_ns, [this] { start(); });
  }

  // Nothing is synced, so the job folders may be gone too.
  void lose_power(int64_t down_ns) {
    cut_cable(down_ns);
    crash(down_ns);
    for (auto& [job, shepherd] : shepherds_) shepherd.die();
    ++boots_;
    if (time_.one_in(2)) shepherds_.clear();
  }

  std::optional<JobId> any_running_job() {
    for (const auto& [job, shepherd] : shepherds_) {
      if (shepherd.alive() && time_.one_in(2)) return job;
    }
    return std::nullopt;
  }
  void kill_shepherd(JobId job) override { shepherds_.at(job).die(); }
  void hang_shepherd(JobId job) { shepherds_.at(job).hang(); }

  // A standalone run takes a core that no job has.
  void lend_core(int64_t duration_ns) {
    CpuSet core;
    core.insert(OsCpu(time_.below(static_cast<int64_t>(peer_.topology->cpus().size()))));
    const auto holds = [&](const auto& entry) { return entry.second.intersects(core); };
    if (!takes_claims_ || !registered() || std::ranges::any_of(claims_, holds)) return;
    foreign_ |= core;
    time_.after(duration_ns, [this, core] { foreign_ -= core; });
  }

 private:
  // The way to another node.
  struct Peer {
    int64_t last_arrival_ns = 0;
    int64_t blocked_until_ns = 0;
    int64_t failing_since_ns = kNever;
    std::map<std::pair<JobId, Endpoint>, int64_t> next_report_ns;
  };

  struct Preparation {
    std::string cpus;
    bool is_ready = false;
    Lifetime work;
  };

  void start() {
    wire::NodeDescription description;
    description.set_name(peer_.name);
    description.set_topology(peer_.topology->to_xml());
    description.set_cpus(peer_.topology->cpus().to_string());
    description.set_address(peer_.name);
    description.set_boot_id(fmt::format("{} {}", peer_.name, boots_));
    description.set_takes_claims(takes_claims_);
    description.set_prepares_jobs(prepares_jobs_);
    agent_.emplace(description, static_cast<Machine&>(*this));
    for (const auto& [job, shepherd] : shepherds_) {
      EXPECT_TRUE(agent_->adopt(shepherd.launch()));
      replay_soon(job);
    }
    connect();
  }

  void connect() {
    link_ = head_.new_link();
    up_.emplace(time_, cut_until_ns_);
    const auto down = std::make_shared<Pipe>(time_, cut_until_ns_);
    const auto if_current = [this, link = link_](Timeline::Step step) {
      return [this, link, step = std::move(step)] {
        if (link == link_) step();
      };
    };
    const SimulatedHead::Stream stream{.send =
                                           [=, this](const wire::ToNode& sent) {
                                             down->carry(if_current([this, sent] { take(sent); }));
                                           },
                                       .close =
                                           [=, this] {
                                             down->carry(if_current([this] {
                                               agent_->link_closed();
                                               reset_link();
                                             }));
                                           }};
    up_->carry([this, link = link_, stream] { head_.accept(link, peer_, stream); });
    agent_->link_opened();
    schedule();
  }

  void hang_up() {
    up_->carry([this, link = std::exchange(link_, {})] { head_.closed(link); });
  }

  void reset_link() override {
    hang_up();
    time_.after(time_.below(kSecond), daemon_.guard([this] { connect(); }));
  }

  void take(const wire::ToNode& message) {
    agent_->receive(message);
    if (message.has_welcome()) callbacks_.on_welcome();
    if (const wire::ClientReply& reply = message.client_reply(); reply.has_routes()) {
      launchers_[JobId(reply.job())] = reply;
    }
    if (message.has_client_reply()) callbacks_.on_reply(message.client_reply());
    schedule();
  }

  void schedule() {
    timer_.end();
    if (agent_->next_deadline_ns() == kNever) return;
    time_.after(agent_->next_deadline_ns() - now_ns(), daemon_.guard(timer_.guard([this] {
      agent_->tick();
      schedule();
    })));
  }

  int64_t now_ns() override { return time_.now_ns() + clock_offset_ns_; }

  JobId family_of(JobId job) const {
    const wire::JobHeader& header = head_.store().jobs().at(job).header;
    return header.has_spawner() ? JobId(header.parent()) : job;
  }

  void prepare_job(const wire::Launch& preview) override {
    const JobId job(preview.job());
    const auto [entry, is_new] = preparations_.try_emplace(job);
    EXPECT_TRUE(is_new) << "job " << job.value << " was prepared twice on " << peer_.name;
    entry->second.cpus = preview.node_plan().held_cpus();
    time_.after(time_.latency(), entry->second.work.guard([this, job] {
      preparations_.at(job).is_ready = true;
      agent_->job_prepared(job, {});
    }));
  }

  void undo_preparation(JobId job) override { EXPECT_EQ(preparations_.erase(job), 1U); }

  Result<> start_job(wire::Launch launch, const wire::Routes& routes) override {
    const JobId job(launch.job());
    if (const auto prepared = preparations_.extract(job)) {
      EXPECT_TRUE(prepared.mapped().is_ready);
      EXPECT_EQ(prepared.mapped().cpus, launch.node_plan().held_cpus());
    }
    const CpuSet cpus = CpuSet::parse(launch.node_plan().held_cpus()).value();
    // A spawned rank shares its parent's cores if none is free.
    EXPECT_TRUE(launch.has_spawner() ||
                std::cmp_equal(cpus.size(), launch.node_plan().ranks_size()));
    EXPECT_TRUE(launched_.insert(job).second) << "job " << job.value << " was launched twice";
    EXPECT_TRUE(head_.store().jobs().at(job).record.planned());
    for (const auto& [other, shepherd] : shepherds_) {
      if (family_of(other) == family_of(job)) continue;
      const CpuSet theirs = CpuSet::parse(shepherd.launch().node_plan().held_cpus()).value();
      EXPECT_FALSE(shepherd.alive() && theirs.intersects(cpus))
          << "jobs " << other.value << " and " << job.value << " share a core of " << peer_.name;
    }
    routes_[job] = routes;
    const auto route_packet = [this, job, node = launch.node()](PacketView packet) {
      packet.set_from(Endpoint::of_node(node));
      route(job, routes_[job], packet);
    };
    const SimulatedShepherd::Daemon daemon{
        .clock = [this] { return now_ns(); },
        .on_progress = [this, job] { replay_soon(job); },
        .route = route_packet,
        .request = std::bind_front(&SimulatedNode::handle_rank_request, this, job)};
    shepherds_.try_emplace(job, time_, truth_, launch, callbacks_.program_of(launch), daemon)
        .first->second.start();
    return {};
  }

  // A shepherd's earlier reports come first, as they do on its socket.
  void handle_rank_request(JobId job, const wire::RankRequest& request) {
    if (!agent_) return shepherds_.at(job).controller_lost();
    time_.after(0, daemon_.guard([=, this] {
      if (!shepherds_.contains(job) || !shepherds_.at(job).alive()) return;
      replay(job);
      agent_->handle_rank_request(job, request);
    }));
  }

  // Packets keep their order, and are lost while either daemon is down or the way is cut.
  void route(JobId job, const wire::Routes& routes, const PacketView& packet) {
    const std::string* address = find_address(routes, packet.to());
    if (!agent_ || address == nullptr) return;
    SimulatedNode& target = callbacks_.node_at(*address);
    Peer& peer = peers_[*address];
    const int64_t cut_until_ns =
        std::max({cut_until_ns_, target.cut_until_ns_, peer.blocked_until_ns});
    if (&target != this && (time_.now_ns() < cut_until_ns || !target.agent_)) {
      return report_unreachable(job, packet.to(), peer);
    }
    peer.failing_since_ns = kNever;
    peer.last_arrival_ns = std::max(peer.last_arrival_ns, time_.now_ns() + time_.latency());
    time_.at(peer.last_arrival_ns,
             target.daemon_.guard([&target, job, bytes = packet.as_field(1).joined()] {
               target.deliver(job, PacketView::find(bytes, 1).value());
             }));
  }

  // At the times at which rankd does.
  void report_unreachable(JobId job, Endpoint to, Peer& peer) {
    peer.failing_since_ns = std::min(peer.failing_since_ns, time_.now_ns());
    const int64_t duration_ns = time_.now_ns() - peer.failing_since_ns;
    if (duration_ns < 3 * kSecond || time_.now_ns() < peer.next_report_ns[{job, to}] ||
        !registered()) {
      return;
    }
    peer.next_report_ns[{job, to}] = time_.now_ns() + 5 * kSecond;
    wire::FromNode message;
    message.mutable_unreachable()->set_job(job.value);
    message.mutable_unreachable()->set_to(to.to_wire());
    message.mutable_unreachable()->set_duration_ns(duration_ns);
    send(message);
  }

  void deliver(JobId job, const PacketView& packet) {
    if (!agent_) return;
    if (!packet.to().is_launcher()) {
      if (shepherds_.contains(job)) shepherds_.at(job).handle_packet(packet);
    } else if (launchers_.contains(job)) {
      callbacks_.on_packet(launchers_[job].client(), job, packet);
    }
  }

  // The daemon hears the whole journal each time, so most of what it hears is a repeat.
  void replay(JobId job) {
    const SimulatedShepherd& shepherd = shepherds_.at(job);
    for (const wire::Report& report : shepherd.journal()) agent_->handle_report(job, report);
    if (!shepherd.alive()) agent_->job_gone(job, "its shepherd is gone");
    schedule();
  }

  void replay_soon(JobId job) {
    time_.after(time_.latency(), daemon_.guard([this, job] {
      if (agent_ && shepherds_.contains(job)) replay(job);
    }));
  }

  void set_routes(JobId job, const wire::Routes& routes) override { routes_[job] = routes; }

  void pass_order(JobId job, const wire::Order& order) override {
    shepherds_.at(job).handle_order(order);
  }

  // This is the acknowledgement: after it, only the store knows how the ranks ended.
  void forget_job(JobId job) override {
    const SimulatedShepherd& shepherd = shepherds_.at(job);
    EXPECT_FALSE(shepherd.alive());
    EXPECT_TRUE(head_.store().jobs().at(job).record.node(shepherd.launch().node()).done)
        << peer_.name << " was told to forget job " << job.value << " before its end was stored";
    shepherds_.erase(job);
  }

  bool claim(JobId job, const Resources& resources) override {
    const CpuSet& cpus = resources.cpus;
    if (cpus.intersects(foreign_)) return false;
    claims_[job] = cpus;
    return true;
  }
  void release_claims(JobId job) override { claims_.erase(job); }
  wire::ForeignClaims foreign_claims() override {
    wire::ForeignClaims claims;
    if (!foreign_.empty()) claims.add_holdings()->set_cpus(foreign_.to_string());
    return claims;
  }

  Timeline& time_;
  SimulatedHead& head_;
  Truth& truth_;
  Controller::Peer peer_;
  Callbacks callbacks_;
  bool takes_claims_;
  bool prepares_jobs_;
  int64_t clock_offset_ns_;
  int64_t cut_until_ns_ = 0;
  int boots_ = 0;
  std::map<JobId, SimulatedShepherd> shepherds_;
  std::map<JobId, wire::Routes> routes_;
  std::map<std::string, Peer> peers_;
  std::set<JobId> launched_;
  CpuSet foreign_;

  Lifetime daemon_;
  Lifetime timer_;
  std::optional<NodeAgent> agent_;
  std::map<JobId, CpuSet> claims_;
  std::map<JobId, Preparation> preparations_;
  // The client and the routes of each job whose rankrun is here.
  std::map<JobId, wire::ClientReply> launchers_;
  LinkId link_;
  std::optional<Pipe> up_;
};

}  // namespace rankd
