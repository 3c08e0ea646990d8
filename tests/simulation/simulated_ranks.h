// What the ranks of a simulated job do, and the record of what they really did.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <set>

#include "lib/shepherd/wireup/engine.h"
#include "tests/simulation/timeline.h"

namespace rankd {

// How a rank will end if it is left alone.
struct Fate {
  int64_t after_ns = 0;
  int code = 0;
  uint32_t signal = 0;
};

struct Program {
  // By rank.
  std::vector<Fate> fates;
  // Each rank writes this many messages as it starts, and one more as it ends, unless this is 0.
  int output_messages = 0;
  // Rank 0 does not exit before it has read this many messages.
  int input_messages = 0;
  // The rest is for MPI programs.
  bool uses_mpi = false;
  int collectives = 0;
  bool spawns = false;
};

using JobRank = std::pair<JobId, Rank>;

// The checks compare what users were told with this.
struct Truth {
  std::map<JobRank, v1::RankEnd> ends;
  std::map<JobRank, int> messages_written;
  // By job and node: the signals that the ranks have had, in order.
  std::map<std::pair<JobId, uint32_t>, std::vector<uint32_t>> signals;
  int failed_collectives = 0;
  int passed_collectives = 0;
  int spawns = 0;
  // A shepherd has failed its job because the controller stayed away.
  bool gave_up_controller = false;
};

// A few of these fill a channel's smallest window.
inline std::string numbered_message(Rank rank, int number) {
  return fmt::format("{:<20000}", fmt::format("{} {}", rank.value, number));
}

// The calls that one node's ranks make of the real WireupEngine, one after the other. A call may
// fail, but must end, and what it gives must be right.
class WireupSteps {
 public:
  WireupSteps(Timeline& time, const Lifetime& life, WireupEngine& engine, Truth& truth)
      : time_(time), life_(life), engine_(engine), map_(engine.map()), truth_(truth) {}

  void start(const Program& program, Timeline::Step on_end) {
    on_end_ = std::move(on_end);
    for (int round = 0; round < program.collectives; ++round) {
      steps_.emplace_back([=, this] { round % 3 == 2 ? barrier(round) : collective(round); });
      if (round == 0) steps_.emplace_back([this] { fetch(); });
    }
    if (map_.launch.has_spawner()) {
      steps_.emplace_back([this] { look_up(); });
      steps_.emplace_back([this] { connect_to(map_.launch.spawner().name_space()); });
    } else if (program.spawns && map_.local_rank(Rank(0))) {
      steps_.emplace_back([this] { spawn(); });
    }
    next();
  }
  void abandon() { steps_.clear(); }

  static std::string data_of(Rank rank) { return fmt::format("data of {}", rank.value); }

 private:
  void next() {
    time_.after(time_.one_in(3) ? time_.below(kSecond) : 0, life_.guard([this] {
      if (steps_.empty()) return on_end_();
      const Timeline::Step step = std::move(steps_.front());
      steps_.pop_front();
      step();
    }));
  }

  void count(bool passed) { ++(passed ? truth_.passed_collectives : truth_.failed_collectives); }

  // Every other one leaves out the root of the tree, so that it must pass even if that is lost.
  void collective(int round) {
    const uint32_t first_node = round % 2;
    if (map_.launch.node() < first_node) return next();
    RankSet members;
    for (Rank rank; rank.value < map_.size(); ++rank.value) {
      if (map_.node_of[rank.value] >= first_node) members.insert(rank);
    }
    const auto part = [=](uint32_t node) { return fmt::format("{}.{};", round, node); };
    engine_.collective("fence", {{map_.launch.name_space(), members}}, part(map_.launch.node()),
                       [=, this](const Result<WireupEngine::Gathered>& all) {
                         count(all.has_value());
                         next();
                         if (!all) return;
                         EXPECT_EQ(all->data.size(),
                                   (map_.hosts.size() - first_node) * part(0).size());
                         for (uint32_t node = first_node; node < map_.hosts.size(); ++node) {
                           EXPECT_TRUE(all->data.contains(part(node))) << all->data;
                         }
                       });
  }

  void barrier(int round) {
    const auto key = [=](uint32_t node) { return fmt::format("{}.{}", round, node); };
    engine_.store().put(key(map_.launch.node()), "value");
    for (uint32_t local = 1; local < map_.local_size(); ++local) {
      engine_.barrier([](const Result<>& /*passed*/) {});
    }
    engine_.barrier([=, this](const Result<>& passed) {
      count(passed.has_value());
      for (uint32_t node = 0; passed && node < map_.hosts.size(); ++node) {
        EXPECT_EQ(engine_.store().get(key(node)), "value");
      }
      next();
    });
  }

  void fetch() {
    wire::Process process;
    process.set_name_space(map_.launch.name_space());
    process.set_rank(time_.below(map_.size()));
    engine_.fetch(process, [=, this](const Result<WireupEngine::Fetched>& fetched) {
      EXPECT_TRUE(fetched->status != 0 || fetched->data == data_of(Rank(process.rank())));
      next();
    });
  }

  // As MPI_Comm_spawn does: the parent publishes a name, the child looks it up, and they connect.
  void spawn() {
    wire::RankRequest::Spawn request;
    v1::App& app = *request.add_apps();
    *app.mutable_argv() = map_.launch.spec().apps(0).argv();
    app.mutable_placement()->set_size(1);
    engine_.spawn(Rank(0), request, [this](const Result<std::string>& child) {
      if (child) {
        ++truth_.spawns;
        steps_.emplace_back([this] { publish(); });
        steps_.emplace_back([this, child] { connect_to(*child); });
      }
      next();
    });
  }

  void publish() {
    wire::RankRequest::Publish request;
    request.add_names()->set_key(map_.launch.name_space());
    engine_.publish(Rank(0), request, [this](const Result<>& published) {
      EXPECT_TRUE(published || published.error().kind == ErrorKind::kUnavailable)
          << "a repeated request was carried out twice: " << published.error().message;
      next();
    });
  }

  void look_up() {
    wire::RankRequest::Lookup request;
    request.add_keys(map_.launch.spawner().name_space());
    request.set_wait_for(1);
    request.set_timeout_s(60);
    engine_.look_up(Rank(0), request, [this](const auto& /*names*/) { next(); });
  }

  void connect_to(const std::string& other) {
    RankSet first;
    first.insert(Rank(0));
    engine_.collective("connect", {{map_.launch.name_space(), first}, {other, first}}, "x",
                       [this](const Result<WireupEngine::Gathered>& all) {
                         EXPECT_TRUE(!all || all->data == "xx");
                         next();
                       });
  }

  Timeline& time_;
  const Lifetime& life_;
  WireupEngine& engine_;
  const JobMap& map_;
  Truth& truth_;
  std::deque<Timeline::Step> steps_;
  Timeline::Step on_end_;
};

}  // namespace rankd
