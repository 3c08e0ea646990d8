// The real Controller, hosted as rankctld hosts it, on a disk that is memory.
#pragma once

#include <gtest/gtest.h>

#include <deque>

#include "lib/controller/logic/controller.h"
#include "tests/simulation/timeline.h"

namespace rankd {

class MemoryStore : public Store {
 public:
  Result<> commit(std::span<const Changes* const> changes) override {
    for (const Changes* some : changes) write(*some);
    return {};
  }
  Result<bool> prune(int64_t /*now_ns*/, const Retention& /*retention*/) override { return false; }
  Result<std::vector<v1::DailyUsage>> list_usage(int64_t /*first*/, int64_t /*end*/,
                                                 size_t /*count*/) override {
    return fail_as(ErrorKind::kUnsupported, "the simulation keeps no accounts");
  }
  Result<uint64_t> last_cluster_event() override { return 0; }
  Result<std::vector<v1::ClusterEvent>> list_cluster_events(uint64_t /*offset*/,
                                                            size_t /*count*/) override {
    return fail_as(ErrorKind::kUnsupported, "the simulation keeps no events of the cluster");
  }

  void write(const Changes& changes) {
    for (const wire::StoredNode& node : changes.nodes) nodes_[node.description().name()] = node;
    node_writes_ += changes.nodes.size();
    for (const wire::JobHeader& header : changes.new_jobs) {
      EXPECT_FALSE(jobs_.contains(JobId(header.job()))) << "a job number was used twice";
      EXPECT_FALSE(!header.has_spawner() && find_job(header.uid(), header.key())->has_value())
          << "a key made two jobs";
      jobs_[JobId(header.job())].header = header;
    }
    for (const PackedEvent& packed : changes.events) {
      const v1::JobEvent event = packed.unpack();
      Job& job = jobs_.at(JobId(event.job()));
      EXPECT_EQ(event.offset(), job.events.size());
      EXPECT_FALSE(job.ended()) << "an event follows the end of job " << event.job();
      job.add_event(event);
    }
    for (const RankRequestChange& change : changes.rank_requests) {
      requests_[change.job].erase(change.key);
      if (change.record) requests_[change.job][change.key] = *change.record;
    }
  }

  Result<StoredState> load() override {
    StoredState state;
    for (const auto& [name, node] : nodes_) {
      state.nodes.push_back(node);
      if (state.nodes.size() > 1) state.nodes.back().mutable_description()->clear_topology();
    }
    for (const auto& [id, job] : jobs_) {
      state.last_job = id.value;
      if (job.ended()) continue;
      StoredJob& stored = state.jobs.emplace_back(stored_form(job));
      if (!requests_.contains(id)) continue;
      for (const auto& [key, record] : requests_.at(id)) stored.rank_requests.push_back(record);
    }
    return state;
  }

  const std::map<JobId, Job>& jobs() const { return jobs_; }
  size_t node_writes() const { return node_writes_; }

  Result<StoredJob> load_job(JobId job) override {
    if (!jobs_.contains(job)) return fail_as(ErrorKind::kNotFound, "there is no such job");
    return stored_form(jobs_[job]);
  }
  Result<std::optional<JobId>> find_job(uint32_t uid, const std::string& key) override {
    for (const auto& [id, job] : jobs_) {
      if (job.header.uid() == uid && job.header.key() == key) return id;
    }
    return std::nullopt;
  }
  Result<std::optional<uint64_t>> find_allocation(const std::string& /*key*/) override {
    return std::nullopt;
  }
  Result<std::vector<v1::JobSummary>> list_ended_jobs(JobId /*before*/, size_t /*count*/) override {
    return fail_as(ErrorKind::kUnsupported, "the simulation lists no jobs");
  }

 private:
  static StoredJob stored_form(const Job& job) {
    StoredJob stored{job.header};
    for (const PackedEvent& event : job.events) stored.events.push_back(event.unpack());
    return stored;
  }

  std::map<std::string, wire::StoredNode> nodes_;
  std::map<JobId, Job> jobs_;
  std::map<JobId, std::map<std::string, wire::RankRequestRecord>> requests_;
  size_t node_writes_ = 0;
};

class SimulatedHead {
 public:
  static constexpr uint32_t kOwner = 1000;
  static constexpr int64_t kSilenceLimit = 30 * kSecond;

  // The way back to a node.
  struct Stream {
    std::function<void(wire::ToNode)> send;
    std::function<void()> close;
  };

  explicit SimulatedHead(Timeline& time, const Limits& each_user = {})
      : time_(time), each_user_(each_user) {
    start();
  }

  const MemoryStore& store() const { return store_; }

  void accept(LinkId link, const Controller::Peer& peer, const Stream& stream) {
    if (!controller_) {
      stream.close();
      return;
    }
    if (!streams_.try_emplace(link, stream).second) return;
    run([this, link, peer] { controller_->link_opened(link, peer); });
  }
  void receive(LinkId link, const wire::FromNode& message) {
    run([this, link, message] {
      wire::FromNode received = message;
      controller_->receive(link, received);
    });
  }
  void closed(LinkId link) {
    if (streams_.erase(link) > 0) run([this, link] { controller_->link_closed(link); });
  }
  LinkId new_link() { return LinkId(++last_link_); }

  // What it has not committed is gone.
  void crash(int64_t down_ns) {
    if (!controller_) return;
    controller_.reset();
    life_.end();
    held_.clear();
    backlog_.reset();
    for (const auto& [link, stream] : std::exchange(streams_, {})) stream.close();
    time_.after(down_ns, [this] { start(); });
  }

  // As under SIGSTOP. It wakes to its timer first, and only then to what has arrived.
  void pause(int64_t duration_ns) {
    if (!controller_ || backlog_) return;
    backlog_.emplace();
    time_.after(duration_ns, life_.guard([this] {
      const auto steps = *std::exchange(backlog_, std::nullopt);
      tick_if_due();
      for (const Timeline::Step& step : steps) run(step);
    }));
  }

  // Commits fail, where on a filled disk they only wait.
  void break_disk(int64_t duration_ns) { broken_until_ns_ = time_.now_ns() + duration_ns; }
  void fill_disk(int64_t duration_ns) { full_until_ns_ = time_.now_ns() + duration_ns; }

  // Every node is up, and nothing is held.
  bool is_idle() {
    if (!controller_ || backlog_ || !held_.empty()) return false;
    wire::Request request;
    request.mutable_list_nodes();
    controller_->request(1, {.resource_manager = true}, request);
    const Actions actions = controller_->drain_actions();
    const auto& nodes = actions.messages.at(0).second.client_reply().reply().list_nodes().nodes();
    return std::ranges::all_of(nodes, [](const v1::Node& node) {
      return node.state() == v1::NODE_STATE_UP && node.holdings().empty();
    });
  }

 private:
  void start() {
    const ControllerSettings settings{.owner = kOwner,
                                      .silence_limit_ns = kSilenceLimit,
                                      .clock = [this] { return time_.now_ns(); },
                                      .make_secret = [this] { return std::to_string(++secrets_); },
                                      .limits = {.each_user = each_user_}};
    controller_ = Controller::create(settings, store_.load().value(), &store_).value();
    timer_ns_ = kNever;
    flush();
  }

  void run(const Timeline::Step& step) {
    if (backlog_) {
      backlog_->push_back(step);
    } else if (controller_) {
      step();
      flush();
    }
  }

  void tick_if_due() {
    run([this] {
      if (controller_->time_to_deadline_ns() <= 0) controller_->tick();
    });
  }

  void flush() {
    Actions actions = controller_->drain_actions();
    send(actions.urgent);
    for (const LinkId link : actions.dropped) {
      if (const auto entry = streams_.extract(link)) entry.mapped().close();
    }
    if (!actions.changes.empty() || !actions.messages.empty()) {
      held_.push_back(std::move(actions));
      if (held_.size() == 1) commit();
    }
    const int64_t delay_ns = controller_->time_to_deadline_ns();
    if (time_.now_ns() + delay_ns == timer_ns_) return;
    timer_ns_ = time_.now_ns() + delay_ns;
    time_.at(timer_ns_, life_.guard([this] {
      timer_ns_ = kNever;
      tick_if_due();
    }));
  }

  // A crash may come before the commit, or between it and its messages.
  void commit() {
    const size_t count = held_.size();
    time_.at(std::max(full_until_ns_, time_.now_ns() + time_.latency()), life_.guard([=, this] {
      if (time_.now_ns() < broken_until_ns_) {
        run([this] { controller_->commit_failed(held_, {ErrorKind::kUnavailable, "no room"}); });
        time_.after(500 * kMillisecond, life_.guard([this] { commit(); }));
        return;
      }
      for (size_t at = 0; at < count; ++at) store_.write(held_[at].changes);
      time_.after(time_.latency(), life_.guard([=, this] { run([=, this] { release(count); }); }));
    }));
  }

  void release(size_t count) {
    for (; count > 0; --count, held_.pop_front()) {
      send(held_.front().messages);
      controller_->archived(held_.front().changes.ended_jobs);
    }
    if (!held_.empty()) commit();
  }

  void send(const std::vector<Actions::Message>& messages) {
    for (const auto& [link, message] : messages) {
      wire::ToNode received;
      ASSERT_TRUE(received.ParseFromString(controller_->serialize(message)));
      if (streams_.contains(link)) streams_[link].send(received);
    }
  }

  Timeline& time_;
  Limits each_user_;
  MemoryStore store_;
  uint64_t last_link_ = 0;
  uint64_t secrets_ = 0;
  int64_t full_until_ns_ = 0;
  int64_t broken_until_ns_ = 0;

  Lifetime life_;
  std::unique_ptr<Controller> controller_;
  std::map<LinkId, Stream> streams_;
  std::deque<Actions> held_;
  // What has happened during a pause.
  std::optional<std::vector<Timeline::Step>> backlog_;
  int64_t timer_ns_ = kNever;
};

}  // namespace rankd
