// What a wide job costs, counted in messages, bytes and allocations, and never timed.
#include <gtest/gtest.h>

#include <cstdlib>

#include "lib/model/job/exit_status.h"
#include "lib/model/job/tree.h"
#include "tests/simulation/wide_cluster.h"

namespace {

// Nearly all work allocates in proportion to its size, so this stands in for its time.
size_t allocated_bytes = 0;

}  // namespace

// Inlined, GCC would take the pairing of these for a mistake.
[[gnu::noinline]] void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  allocated_bytes += size;
  return std::malloc(size);
}
[[gnu::noinline]] void* operator new(size_t size) {
  void* memory = operator new(size, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}

namespace rankd {
namespace {

constexpr int64_t kAmpleTime = 3 * kSecond;
constexpr int kCrashed = kExitSignalBase + SIGSEGV;

void expect_end(const SimulatedUser& user, int exit_code) {
  const Result<int> checked = user.check();
  ASSERT_TRUE(checked) << checked.error().message;
  EXPECT_EQ(*checked, exit_code);
}

// Ten times the nodes may cost twelve times as much.
void expect_linear(const std::function<void(WideCluster&, uint32_t nodes)>& work) {
  const auto cost_on = [&](uint32_t nodes) {
    WideCluster cluster(nodes, 16);
    const size_t before = allocated_bytes;
    work(cluster, nodes);
    return allocated_bytes - before;
  };
  EXPECT_LE(cost_on(500), 12 * cost_on(50));
}

TEST(Scale, WhatANodeSendsAndIsSentDoesNotGrowWithTheJob) {
  const auto traffic_on = [](uint32_t nodes) {
    WideCluster cluster(nodes, 16);
    cluster.drain_traffic();
    const SimulatedUser& user = cluster.submit("exit");
    cluster.run_for(kAmpleTime);
    expect_end(user, 0);
    return cluster.drain_traffic();
  };
  const WideCluster::Traffic wide = traffic_on(500);
  // The claim's answer, the starts, the ends and the last word; the claim, launch, finish and
  // forget.
  EXPECT_EQ(wide.messages_up, 4 * 500);
  EXPECT_EQ(wide.messages_down, 4 * 500);
  EXPECT_LE(wide.bytes_down, 11 * traffic_on(50).bytes_down);
}

TEST(Scale, ANodeHoldsBackUpdatesOnlyForAMomentAndNeverTheFirstFailure) {
  int64_t now_ns = kSecond;
  std::vector<wire::FromNode> sent;
  SimulatedNode node({}, {.clock = [&] { return now_ns; },
                          .send = [&](const wire::FromNode& message) { sent.push_back(message); },
                          .post = [](const Timeline::Step& /*task*/) {}});
  wire::ToNode message;
  message.mutable_welcome()->set_silence_limit_ns(30 * kSecond);
  node.agent().receive(message);
  wire::Launch launch;
  launch.mutable_layout()->set_node_count(10'000);
  for (uint32_t rank = 0; rank < 6; ++rank) launch.mutable_node_plan()->add_ranks(rank);
  node.agent().adopt(launch).value();
  const auto reports_after = [&](uint32_t rank, v1::Outcome outcome) {
    wire::Report report;
    report.mutable_progress()->add_ended()->set_rank(rank);
    report.mutable_progress()->mutable_ended(0)->set_outcome(outcome);
    node.agent().handle_report(JobId(), report);
    return sent.size();
  };

  EXPECT_EQ(reports_after(0, v1::OUTCOME_EXITED), 1);
  EXPECT_EQ(reports_after(1, v1::OUTCOME_EXITED), 1);
  EXPECT_LE(node.agent().next_deadline_ns(), now_ns + kSecond);
  now_ns = node.agent().next_deadline_ns();
  node.agent().tick();
  EXPECT_EQ(sent.size(), 2);
  EXPECT_EQ(reports_after(2, v1::OUTCOME_SIGNALED), 3);
  EXPECT_EQ(reports_after(3, v1::OUTCOME_SIGNALED), 3);
  EXPECT_EQ(reports_after(4, v1::OUTCOME_STOPPED), 3);
  EXPECT_EQ(reports_after(5, v1::OUTCOME_STOPPED), 3);
  // The last exit waits for the shepherd's, but far less than the others did.
  EXPECT_LE(node.agent().next_deadline_ns(), now_ns + 20 * kMillisecond);
  node.agent().job_gone(JobId(), "");
  EXPECT_EQ(sent.size(), 4);
  EXPECT_EQ(sent.back().report().report().progress().ended_size(), 3);
}

TEST(Scale, ANodePingsOnlyWhenItsLinkIsQuietOrItsClockIsStale) {
  constexpr int64_t kLimit = 30 * kSecond;
  int64_t now_ns = kSecond;
  int pings = 0;
  SimulatedNode node(
      {}, {.clock = [&] { return now_ns; },
           .send = [&](const wire::FromNode& sent) { pings += sent.has_ping() ? 1 : 0; }});
  wire::ToNode message;
  message.mutable_welcome()->set_silence_limit_ns(kLimit);
  node.agent().receive(message);
  const auto pings_in_two_limits = [&] {
    for (const int64_t end_ns = now_ns + 2 * kLimit; now_ns < end_ns; now_ns += kSecond) {
      node.agent().receive(message);
      node.agent().tick();
    }
    return std::exchange(pings, 0);
  };
  // A claim is answered.
  message.mutable_claim()->set_cpus("0");
  EXPECT_EQ(pings_in_two_limits(), 2);
  // Here only the controller speaks, so it must be told that the node lives.
  message.set_forget(1);
  EXPECT_EQ(pings_in_two_limits(), 10);
}

TEST(Scale, AShortJobMakesOneReportOnEachNodeUnlessItWiresUpAcrossThem) {
  for (const auto& [nodes, script] : {std::pair(1U, "exit"), std::pair(500U, "true")}) {
    WideCluster cluster(nodes, 16);
    cluster.drain_traffic();
    const SimulatedUser& user = cluster.submit(script);
    cluster.run_for(kAmpleTime);
    expect_end(user, 0);
    // The other is the claim's answer.
    EXPECT_EQ(cluster.drain_traffic().messages_up, 2 * nodes);
  }
}

TEST(Scale, RanksThatAPowerCutKeptFromBeingReportedDoNotRunAgain) {
  WideCluster cluster(1, 1);
  const SimulatedUser& user = cluster.submit("hold");
  for (int round = 0; cluster.is_idle(0); ++round) {
    ASSERT_LT(round, 1000);
    cluster.run_for(kMillisecond);
  }
  cluster.run_for(kMillisecond);
  cluster.cut_power(0);
  cluster.run_for(kAmpleTime);
  EXPECT_TRUE(cluster.is_idle(0));
  EXPECT_FALSE(user.job().has_started(Rank(0)));
  EXPECT_EQ(user.job().outcome(Rank(0)), v1::OUTCOME_LOST);
}

TEST(Scale, AJobWhoseRanksCrashEverywhereCostsNoMoreForEachNode) {
  expect_linear([](WideCluster& cluster, uint32_t /*nodes*/) {
    const SimulatedUser& user = cluster.submit("crash");
    cluster.run_for(kAmpleTime);
    expect_end(user, kCrashed);
  });
}

// The ranks exit only once they have heard of all 20 deaths, which are on 20 nodes.
TEST(Scale, ManyDeathsAreAnnouncedInFewMessages) {
  WideCluster cluster(200, 100);
  cluster.drain_traffic();
  const SimulatedUser& user = cluster.submit("survive");
  cluster.run_for(kAmpleTime);
  expect_end(user, kCrashed);
  EXPECT_LE(cluster.drain_traffic().messages_down, (4 + 3) * 200);
}

TEST(Scale, DeathsThatARestartKeptFromBeingAnnouncedAreAnnouncedAfterIt) {
  WideCluster cluster(200, 100);
  const SimulatedUser& user = cluster.submit("survive");
  const auto& jobs = cluster.head().store().jobs();
  for (int round = 0; jobs.empty() || jobs.begin()->second.record.ended_ranks() == 0; ++round) {
    ASSERT_LT(round, 100'000);
    cluster.run_for(kMillisecond / 100);
  }
  cluster.head().crash(0);
  cluster.connect(200, kMillisecond, "old");
  cluster.run_for(kAmpleTime);
  expect_end(user, kCrashed);
}

TEST(Scale, AWaitingJobIsNotPlannedAgainForEachNodeThatComesFree) {
  expect_linear([](WideCluster& cluster, uint32_t /*nodes*/) {
    cluster.submit("exit");
    const SimulatedUser& second = cluster.submit("exit");
    cluster.run_for(kAmpleTime);
    expect_end(second, 0);
  });
}

// The controller dies between the commit of the plan and the launches.
TEST(Scale, LaunchesAfterARestartShareTheirWork) {
  expect_linear([](WideCluster& cluster, uint32_t nodes) {
    const SimulatedUser& user = cluster.submit("exit");
    const auto& jobs = cluster.head().store().jobs();
    for (int round = 0; jobs.empty() || !jobs.begin()->second.record.planned(); ++round) {
      ASSERT_LT(round, 1'000'000);
      cluster.run_for(1000);
    }
    ASSERT_FALSE(user.job().planned());
    cluster.head().crash(0);
    cluster.connect(nodes, 0, "old");
    cluster.run_for(kAmpleTime);
    expect_end(user, 0);
  });
}

TEST(Scale, ASubmissionAndAnEndCostTheSameInAQueueOfAnyLength) {
  const auto cost_with = [](size_t waiting) {
    WideCluster cluster(1, 1);
    std::vector<const SimulatedUser*> users;
    const auto submit = [&](size_t count) {
      for (; count > 0; --count) users.push_back(&cluster.submit("hold"));
      cluster.run_for(kAmpleTime);
    };
    submit(waiting);
    const size_t before = allocated_bytes;
    for (size_t turn = 0; turn < 10; ++turn) {
      cluster.release_ranks();
      submit(1);
      expect_end(*users[turn], 0);
      EXPECT_FALSE(users[turn + 2]->job().planned());
    }
    return allocated_bytes - before;
  };
  EXPECT_LE(cost_with(2000), cost_with(20) * 5 / 4);
}

TEST(Scale, ANewAddressGoesOnlyToThoseWhoUseIt) {
  constexpr uint32_t kCount = 200;
  WideCluster cluster(kCount, 1);
  cluster.submit("hold");
  cluster.run_for(kAmpleTime);
  cluster.drain_traffic();
  cluster.connect(kCount, kMillisecond, "new");
  cluster.run_for(kAmpleTime);
  // The welcome, and routes for its own return, each end of a link in the tree, and the launcher.
  EXPECT_LE(cluster.drain_traffic().messages_down, 5 * kCount);
  EXPECT_EQ(cluster.launcher_routes().addresses().size(), kCount);
  for (uint32_t index = 0; index < kCount; ++index) {
    EXPECT_EQ(cluster.launcher_routes().addresses().at(index), "new:1");
    for (const auto& [end, address] : cluster.routes_of(index).addresses()) {
      EXPECT_EQ(address, "new:1") << "from " << index << " to " << end;
    }
  }
}

TEST(Scale, NodesThatWaitTheirTurnAfterARestartAreNeitherLostNorStoredAgain) {
  constexpr uint32_t kCount = 1000;
  WideCluster cluster(kCount, 1);
  const SimulatedUser& user = cluster.submit("hold");
  cluster.run_for(kAmpleTime);
  cluster.head().crash(0);
  cluster.connect(kCount, 3 * SimulatedHead::kSilenceLimit / 2 / kCount, "old");
  cluster.run_for(2 * SimulatedHead::kSilenceLimit);
  cluster.release_ranks();
  cluster.run_for(kAmpleTime);
  expect_end(user, 0);
  EXPECT_EQ(cluster.head().store().node_writes(), kCount);
}

TEST(Scale, ANodeThatStaysAwayAfterARestartIsStillGivenUp) {
  WideCluster cluster(100, 1);
  cluster.submit("hold");
  cluster.run_for(kAmpleTime);
  cluster.head().crash(0);
  cluster.connect(99, kMillisecond, "old");
  cluster.run_for(SimulatedHead::kSilenceLimit + 2 * kAmpleTime);
  EXPECT_EQ(cluster.head().store().jobs().begin()->second.record.outcome(Rank(99)),
            v1::OUTCOME_LOST);
}

}  // namespace
}  // namespace rankd
