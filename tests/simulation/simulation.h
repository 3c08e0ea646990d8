// A small cluster of the real controller, node and wire-up logic, with simulated time, network,
// disk, ranks and users. finish() checks what must hold after any faults.
#pragma once

#include <gtest/gtest.h>

#include <csignal>
#include <deque>
#include <ranges>

#include "lib/model/job/exit_status.h"
#include "tests/simulation/simulated_user.h"

namespace rankd {

class Simulation {
 public:
  static constexpr int kNodes = 3;
  static constexpr int kCores = 2;

  explicit Simulation(uint64_t seed, const Limits& each_user = {})
      : time_(seed), head_(time_, each_user) {
    static const auto topology =
        Topology::from_description(fmt::format("package:1 core:{} pu:1", kCores)).value();
    for (size_t index = 0; index < kNodes; ++index) {
      nodes_.emplace_back(time_, head_, truth_, fmt::format("n{}", index + 1), topology,
                          callbacks_of(index));
    }
    time_.run_for(3 * kSecond);
  }

  Timeline& time() { return time_; }
  SimulatedHead& head() { return head_; }
  SimulatedNode& node(size_t index) { return nodes_.at(index); }
  const Truth& truth() const { return truth_; }
  const JobRecord& record(const SimulatedUser& user) const {
    return head_.store().jobs().at(user.job().value()).record;
  }

  // From any node, unless `node` names one.
  SimulatedUser& submit(int64_t after_ns, Program program, v1::JobSpec spec = {},
                        std::optional<size_t> node = {}) {
    v1::App& app = *spec.add_apps();
    app.add_argv(std::to_string(users_.size()));
    app.mutable_placement()->set_size(program.fates.size());
    spec.set_directory("/");
    SimulatedUser& user = users_.emplace_back(time_, nodes_[node.value_or(time_.below(kNodes))],
                                              users_.size(), spec, std::move(program));
    time_.after(after_ns, [&user] { user.arrive(); });
    return user;
  }

  void hang_shepherd(size_t index) {
    const std::optional<JobId> job = nodes_[index].any_running_job();
    if (!job) return;
    nodes_[index].hang_shepherd(*job);
    SimulatedUser& user = users_.at(client_of(head_.store().jobs().at(*job).record.spec()));
    time_.after(time_.below(5 * kSecond), [&user] { user.cancel(true); });
  }

  void lose_power(size_t index, int64_t down_ns) {
    nodes_[index].lose_power(down_ns);
    for (SimulatedUser& user : users_) {
      if (&user.node() == &nodes_[index]) user.kill();
    }
  }

  // Every wait ends: this runs until every job has ended and nothing is left of any.
  void finish(int64_t at_least_ns) {
    time_.run_for(at_least_ns);
    for (int round = 0; !is_idle(); ++round) {
      ASSERT_LT(round, 200) << "the cluster never came to rest\n" << describe();
      time_.run_for(3 * kSecond);
    }
    for (const auto& [id, job] : head_.store().jobs()) check_ranks(job);
    for (const SimulatedUser& user : users_) {
      check_events(user);
      if (user.job()) check_signals(user);
      if (user.present() && user.has_result()) check_output(user);
    }
  }

  // For a schedule whose faults all pass within the silence limit.
  void expect_nothing_lost() const {
    EXPECT_TRUE(truth_.failed_collectives == 0 || any_rank_crashed()) << describe();
    for (const SimulatedUser& user : users_) {
      EXPECT_EQ(user.refusal(), "");
      if (!user.job()) continue;
      const v1::JobResult& result = *record(user).result();
      for (const v1::HistogramRow& row : result.histogram()) {
        EXPECT_NE(row.outcome(), v1::OUTCOME_LOST) << describe();
      }
      if (!user.present() || user.has_cancelled()) continue;
      EXPECT_TRUE(result.lost_output().empty()) << describe();
      if (user.spec().has_ending() || truth_.gave_up_controller) continue;
      EXPECT_EQ(result.exit_code(), exit_code_of(user.program().fates)) << describe();
    }
  }

  std::string describe() const {
    std::string text;
    for (const auto& [id, job] : head_.store().jobs()) {
      for (const PackedEvent& event : job.events) text += event.unpack().ShortDebugString() + "\n";
    }
    return text;
  }

 private:
  static size_t client_of(const v1::JobSpec& spec) { return std::stoul(spec.apps(0).argv(0)); }

  static int exit_code_of(const std::vector<Fate>& fates) {
    if (std::ranges::count(fates, SIGSEGV, &Fate::signal) > 0) return kExitSignalBase + SIGSEGV;
    const auto failed = std::ranges::find_if(fates, &Fate::code);
    return failed == fates.end() ? 0 : failed->code;
  }

  Program program_of(const wire::Launch& launch) const {
    const Program& program = users_.at(client_of(launch.spec())).program();
    if (!launch.has_spawner()) return program;
    return {.fates = {Fate()}, .output_messages = program.output_messages, .uses_mpi = true};
  }

  SimulatedNode::Callbacks callbacks_of(size_t index) {
    return {.program_of = std::bind_front(&Simulation::program_of, this),
            .node_at = [this](const std::string& address) -> SimulatedNode& {
              return nodes_.at(std::stoul(address.substr(1)) - 1);
            },
            .on_welcome =
                [this, index] {
                  for (SimulatedUser& user : users_) {
                    if (&user.node() == &nodes_[index]) user.rank_request();
                  }
                },
            .on_reply =
                [this](const wire::ClientReply& message) {
                  users_.at(message.client()).handle_reply(message.reply());
                },
            .on_packet =
                [this](uint64_t client, JobId job, const PacketView& packet) {
                  users_.at(client).handle_packet(job, packet);
                }};
  }

  bool is_idle() {
    const auto has_ended = [](const auto& entry) { return entry.second.ended(); };
    return std::ranges::none_of(users_, &SimulatedUser::waits) &&
           std::ranges::all_of(head_.store().jobs(), has_ended) &&
           std::ranges::all_of(nodes_, &SimulatedNode::is_idle) && head_.is_idle();
  }

  bool any_rank_crashed() const {
    return std::ranges::any_of(truth_.ends,
                               [](const auto& end) { return end.second.signal() != 0; });
  }

  // Each rank has one end, which is the true one unless it says that the rank is lost.
  void check_ranks(const Job& job) const {
    const JobRecord& stored = job.record;
    EXPECT_EQ(stored.ended_ranks(), stored.size());
    EXPECT_LE(stored.spawned().size(), 1) << "one request to spawn made several jobs";
    for (Rank rank; rank.value < stored.size(); ++rank.value) {
      const v1::RankEnd& end = stored.end(rank);
      if (end.outcome() == v1::OUTCOME_LOST) {
        EXPECT_NE(stored.result()->exit_code(), 0);
        continue;
      }
      if (end.outcome() == v1::OUTCOME_STOPPED && !stored.has_started(rank)) continue;
      const v1::RankEnd& truth = truth_.ends.at({job.id(), rank});
      EXPECT_EQ(std::tuple(end.outcome(), end.code(), end.signal()),
                std::tuple(truth.outcome(), truth.code(), truth.signal()));
    }
  }

  void check_events(const SimulatedUser& user) const {
    for (const v1::JobEvent& event : user.seen()) {
      const Job& job = head_.store().jobs().at(JobId(event.job()));
      ASSERT_EQ(event.SerializeAsString(), job.events.at(event.offset()).bytes)
          << "a user saw an event that the store does not have";
    }
  }

  // The controller stores each signal once and in order, and no rank gets one twice. A rank that
  // was still there to be stopped has had every SIGUSR1 that was sent before the order to stop.
  void check_signals(const SimulatedUser& user) const {
    const Job& job = head_.store().jobs().at(*user.job());
    std::vector<uint32_t> stored;
    int64_t owed = 0;
    for (const PackedEvent& packed : job.events) {
      const v1::JobEvent event = packed.unpack();
      if (!event.has_signaled()) continue;
      stored.push_back(event.signaled().signal());
      const auto& stop = job.record.first_stop();
      if (stored.back() == SIGUSR1 && stop && event.offset() < stop->offset()) ++owed;
    }
    EXPECT_TRUE(std::ranges::equal(stored, user.signals() | std::views::take(stored.size())));
    for (Rank rank; rank.value < job.record.size(); ++rank.value) {
      const auto had = truth_.signals.find({job.id(), job.record.place(rank).node});
      const int64_t count =
          had == truth_.signals.end() ? 0 : std::ranges::count(had->second, SIGUSR1);
      EXPECT_LE(count, std::ranges::count(stored, SIGUSR1)) << "a signal came twice\n"
                                                            << describe();
      if (job.record.outcome(rank) != v1::OUTCOME_STOPPED || !job.record.has_started(rank))
        continue;
      EXPECT_GE(count, owed) << "rank " << rank.value << " missed a signal\n" << describe();
    }
  }

  // Complete or loud: a rank's output has all arrived, or the result names the rank and is not 0.
  void check_output(const SimulatedUser& user) const {
    const v1::JobResult& result = *record(user).result();
    EXPECT_TRUE(result.lost_output().empty() || result.exit_code() != 0);
    for (const auto& [writer, written] : truth_.messages_written) {
      const auto [job, rank] = writer;
      const bool is_spawned = JobId(head_.store().jobs().at(job).header.parent()) == user.job();
      if ((job != user.job() && !is_spawned) || user.messages_from(writer) == written) continue;
      const auto names_it = [&, id = is_spawned ? job.value : 0, rank = rank](const auto& loss) {
        return loss.spawned_job() == id && RankSet::parse(loss.ranks())->contains(rank);
      };
      EXPECT_TRUE(std::ranges::any_of(result.lost_output(), names_it))
          << "output of rank " << rank.value << " of job " << job.value << " is silently lost\n"
          << describe();
    }
  }

  Timeline time_;
  Truth truth_;
  SimulatedHead head_;
  std::deque<SimulatedNode> nodes_;
  std::deque<SimulatedUser> users_;
};

}  // namespace rankd
