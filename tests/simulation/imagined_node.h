// The real NodeAgent, hosted as rankd hosts it, with imagined shepherds that outlive it. It fails
// the test at the moment that a core is granted twice or an unstored status is acknowledged.
#pragma once

#include <gtest/gtest.h>

#include "lib/node/node_agent.h"
#include "tests/simulation/imagined_head.h"

namespace rankd {

// How a rank will end if it is left alone.
struct Fate {
  int64_t after_ns = 0;
  int code = 0;
  uint32_t signal = 0;
};

class ImaginedNode : private Machine {
 public:
  struct Callbacks {
    std::function<Fate(const wire::Launch&, Rank)> fate_of;
    // For the clients of its local socket.
    std::function<void()> on_welcome;
    std::function<void(const wire::ClientReply&)> on_reply;
  };

  ImaginedNode(Timeline& time, ImaginedHead& head, const std::string& name,
               std::shared_ptr<const Topology> topology, Callbacks callbacks)
      : time_(time),
        head_(head),
        peer_{.name = name, .topology = std::move(topology)},
        callbacks_(std::move(callbacks)),
        takes_claims_(time.one_in(2)),
        clock_offset_ns_(time.below(1800 * kSecond) - 900 * kSecond) {
    start();
  }

  bool registered() const { return agent_ && agent_->registered(); }
  bool is_idle() const { return registered() && shepherds_.empty() && claims_.empty(); }
  // What its shepherds wrote in their journals.
  const std::map<std::pair<JobId, Rank>, v1::RankEnd>& ends() const { return ends_; }

  void send(wire::FromNode message) override {
    up_->carry(
        [this, link = link_, message = std::move(message)] { head_.receive(link, message); });
  }

  void cut_cable(int64_t duration_ns) {
    cut_until_ns_ = std::max(cut_until_ns_, time_.now_ns() + duration_ns);
  }

  void crash(int64_t down_ns) {
    if (!agent_) return;
    hang_up();
    agent_.reset();
    daemon_.end();
    claims_.clear();
    time_.after(down_ns, [this] { start(); });
  }

  // Nothing is synced, so the job folders may be gone too.
  void lose_power(int64_t down_ns) {
    cut_cable(down_ns);
    crash(down_ns);
    for (auto& [job, shepherd] : shepherds_) die(job);
    if (time_.one_in(2)) return;
    for (const auto& [job, shepherd] : std::exchange(shepherds_, {})) launched_.erase(job);
  }

  std::optional<JobId> any_running_job() {
    for (const auto& [job, shepherd] : shepherds_) {
      if (shepherd.alive && time_.one_in(2)) return job;
    }
    return std::nullopt;
  }
  void kill_shepherd(JobId job) override { die(job); }
  void hang_shepherd(JobId job) {
    shepherds_.at(job).life.end();
    shepherds_.at(job).hung = true;
  }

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
  struct Shepherd {
    wire::Launch launch;
    std::vector<wire::Report> journal;
    std::set<Rank> running;
    bool alive = true;
    bool hung = false;
    bool stopping = false;
    // No other node needs its wire-up data.
    bool released = false;
    Lifetime life;
  };

  void start() {
    wire::NodeDescription description;
    description.set_name(peer_.name);
    description.set_topology(peer_.topology->to_xml());
    description.set_cpus(peer_.topology->cpus().to_string());
    description.set_boot_id(peer_.name);
    description.set_takes_claims(takes_claims_);
    agent_.emplace(description, static_cast<Machine&>(*this));
    for (const auto& [job, shepherd] : shepherds_) {
      agent_->adopt(shepherd.launch);
      replay(job);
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
    const ImaginedHead::Stream stream{.send =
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

  Result<> start_job(wire::Launch launch, const wire::Routes& /*routes*/) override {
    const JobId job(launch.job());
    const CpuSet cpus = CpuSet::parse(launch.share().held_cpus()).value();
    EXPECT_EQ(cpus.size(), launch.share().ranks().size());
    EXPECT_TRUE(launched_.insert(job).second) << "job " << job.value << " was launched twice";
    EXPECT_TRUE(head_.store().jobs().at(job).record.planned());
    for (const auto& [other, shepherd] : shepherds_) {
      const CpuSet theirs = CpuSet::parse(shepherd.launch.share().held_cpus()).value();
      EXPECT_FALSE(shepherd.alive && theirs.intersects(cpus))
          << "jobs " << other.value << " and " << job.value << " share a core of " << peer_.name;
    }

    Shepherd& shepherd = shepherds_[job];
    shepherd.launch = std::move(launch);
    const bool uses_mpi = shepherd.launch.spec().apps(0).argv(0) == "mpi";
    shepherd.released = !uses_mpi || shepherd.launch.layout().node_count() == 1;
    wire::Report report;
    report.mutable_progress()->set_wireup_began(uses_mpi);
    for (const uint32_t number : shepherd.launch.share().ranks()) {
      v1::RankStart& start = *report.mutable_progress()->add_started();
      start.set_rank(number);
      start.set_pid(100 + number);
      start.set_time_ns(now_ns());
      shepherd.running.insert(Rank(number));
      const Fate fate = callbacks_.fate_of(shepherd.launch, Rank(number));
      v1::RankEnd end;
      end.set_outcome(fate.signal == 0 ? v1::OUTCOME_EXITED : v1::OUTCOME_SIGNALED);
      end.set_signal(fate.signal);
      if (fate.signal == 0) end.set_code(fate.code);
      if (uses_mpi) end.set_phase(v1::PHASE_FINALIZED);
      time_.after(fate.after_ns,
                  shepherd.life.guard([=, this] { end_rank(job, Rank(number), end); }));
    }
    record(job, report);
    return {};
  }

  void end_rank(JobId job, Rank rank, v1::RankEnd end) {
    Shepherd& shepherd = shepherds_.at(job);
    if (shepherd.running.erase(rank) == 0) return;
    if (shepherd.stopping) end.set_outcome(v1::OUTCOME_STOPPED);
    end.set_rank(rank.value);
    end.set_time_ns(now_ns());
    wire::Report report;
    *report.mutable_progress()->add_ended() = ends_[{job, rank}] = end;
    record(job, report);
    finish_if_done(job);
  }

  void finish_if_done(JobId job) {
    const Shepherd& shepherd = shepherds_.at(job);
    if (!shepherd.running.empty() || !shepherd.released) return;
    time_.after(time_.latency(), shepherd.life.guard([this, job] { die(job); }));
  }

  void record(JobId job, const wire::Report& report) {
    shepherds_.at(job).journal.push_back(report);
    replay(job);
  }

  void die(JobId job) {
    Shepherd& shepherd = shepherds_.at(job);
    shepherd.life.end();
    if (std::exchange(shepherd.alive, false)) replay(job);
  }

  // The daemon hears the whole journal each time, so most of what it hears is a repeat.
  void replay(JobId job) {
    time_.after(time_.latency(), daemon_.guard([this, job] {
      if (!agent_ || !shepherds_.contains(job)) return;
      const Shepherd& shepherd = shepherds_.at(job);
      for (const wire::Report& report : shepherd.journal) agent_->take_report(job, report);
      if (!shepherd.alive) agent_->job_gone(job, "its shepherd is gone");
      schedule();
    }));
  }

  void set_routes(JobId /*job*/, const wire::Routes& /*routes*/) override {}

  void pass_order(JobId job, const wire::Order& order) override {
    Shepherd& shepherd = shepherds_.at(job);
    if (!shepherd.alive || shepherd.hung) return;
    shepherd.released |= order.has_stop() || order.finish();
    finish_if_done(job);
    if (!order.has_stop()) return;
    shepherd.stopping = true;
    const auto grace_ns = static_cast<int64_t>(order.stop().grace_ms()) * kMillisecond;
    for (const Rank rank : shepherd.running) {
      time_.after(time_.one_in(4) ? grace_ns : time_.latency(),
                  shepherd.life.guard([this, job, rank] { end_rank(job, rank, {}); }));
    }
  }

  // This is the acknowledgement: after it, only the store knows how the ranks ended.
  void forget_job(JobId job) override {
    const Shepherd& shepherd = shepherds_.at(job);
    EXPECT_FALSE(shepherd.alive);
    EXPECT_TRUE(head_.store().jobs().at(job).record.node(shepherd.launch.node()).done)
        << peer_.name << " was told to forget job " << job.value << " before its end was stored";
    shepherds_.erase(job);
  }

  bool claim(JobId job, const CpuSet& cpus, const GpuSet& /*gpus*/) override {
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
  ImaginedHead& head_;
  Controller::Peer peer_;
  Callbacks callbacks_;
  bool takes_claims_;
  int64_t clock_offset_ns_;
  int64_t cut_until_ns_ = 0;
  std::map<JobId, Shepherd> shepherds_;
  std::set<JobId> launched_;
  std::map<std::pair<JobId, Rank>, v1::RankEnd> ends_;
  CpuSet foreign_;

  Lifetime daemon_;
  Lifetime timer_;
  std::optional<NodeAgent> agent_;
  std::map<JobId, CpuSet> claims_;
  LinkId link_;
  std::optional<Pipe> up_;
};

}  // namespace rankd
