// Jobs that share GPUs with each other. golden_plans.txt has the ranks of one job that do.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "tests/placement/synthetic_cluster.h"

namespace rankd {
namespace {

// One node with a GPU beside each of its two packages of 6 cores.
class SharedGpus : public testing::Test {
 protected:
  std::string start(std::string_view line) { return start_task(line, offer); }

  ClusterOffer offer =
      cluster_of(Topology::from_description("package:2 [numa] core:6 pu:1",
                                            {{GpuVendor::kNvidia, Gpu(0), cpu_set("0-5")},
                                             {GpuVendor::kNvidia, Gpu(1), cpu_set("6-11")}})
                     .value(),
                 1);
};

TEST_F(SharedGpus, TasksTakeEachSeatOnceWithItsCores) {
  for (const char* place : {"0-2/gpu:0", "3-5/gpu:0", "6-8/gpu:1", "9-11/gpu:1"})
    EXPECT_EQ(start("-n 1 --ranks-per-gpu 2"), fmt::format("n1: {}", place));
  EXPECT_THAT(start("-n 1 --ranks-per-gpu 2"), testing::StartsWith("busy: "));
  std::vector<Holding>& holdings = offer.nodes[0].holdings;
  holdings.erase(holdings.begin() + 2);
  EXPECT_EQ(start("-n 1 --ranks-per-gpu 2"), "n1: 6-8/gpu:1");
}

TEST_F(SharedGpus, OnlyJobsThatAskForTheSameNumberOfSeatsShare) {
  EXPECT_EQ(start("-n 1 --ranks-per-gpu 3 --cpus-per-rank 1"), "n1: 0/gpu:0");
  EXPECT_EQ(start("-n 1 --gpus-per-rank 1 --cpus-per-rank 1"), "n1: 6/gpu:1");
  for (const char* other : {"--gpus-per-rank 1", "--ranks-per-gpu 2", "--ranks-per-gpu 4"})
    EXPECT_THAT(start(fmt::format("-n 1 {}", other)), testing::HasSubstr("job 1 holds"));
  EXPECT_EQ(start("-n 2 --ranks-per-gpu 3 --cpus-per-rank 1"), "n1: 1/gpu:0 2/gpu:0");
  EXPECT_THAT(start("-n 1 --ranks-per-gpu 3 --cpus-per-rank 1"), testing::StartsWith("busy: "));
}

TEST_F(SharedGpus, AJobsRanksStayOnOneGpuIfOneHasRoom) {
  start("-n 2 --ranks-per-gpu 3");
  EXPECT_EQ(start("-n 2 --ranks-per-gpu 3"), "n1: 6-7/gpu:1 8-9/gpu:1");
  EXPECT_EQ(start("-n 2 --ranks-per-gpu 3"), "n1: 4-5/gpu:0 10-11/gpu:1");
}

TEST_F(SharedGpus, AStandaloneJobRunsUnboundOnHeldCoresButWaitsForSeats) {
  offer.standalone = true;
  offer.nodes[0].holdings.push_back({"job 17", cpu_set("0-11"), GpuSet::parse("0").value()});
  const Result<v1::Plan> plan = plan_line("-n 2 --ranks-per-gpu 2", offer);
  ASSERT_EQ(summary(plan), "n1: (0-11)/gpu:1 (0-11)/gpu:1");
  EXPECT_EQ(plan->nodes(0).held_cpus() + "/" + plan->nodes(0).held_gpus(), "/1");
  EXPECT_THAT(summary(plan_line("-n 3 --ranks-per-gpu 2", offer)), testing::StartsWith("busy: "));
}

TEST_F(SharedGpus, TasksShareTheTilesOfACard) {
  offer = cluster_of(machine("tiled"), 1);
  const std::string line = "ZE_AFFINITY_MASK=0.0,0.1 -n 1 --ranks-per-gpu 2 --cpus-per-rank 1";
  for (int task = 0; task < 4; ++task)
    EXPECT_EQ(start(line), fmt::format("n1: {}/gpu:0", 4 + task));
  EXPECT_THAT(start(line), testing::StartsWith("busy: "));
}

// Gives the numbers of seats that the jobs on each GPU asked for, once for each of their ranks.
using SeatsByGpu = std::map<std::string, std::multiset<uint32_t>>;

TEST_F(SharedGpus, NoGpuEverHasMoreRanksThanItsJobsAskedFor) {
  std::mt19937 dice(std::mt19937::default_seed);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::vector<std::pair<v1::Plan, uint32_t>> running;
  size_t most_together = 0;
  for (int step = 0; step < 600 && !HasFailure(); ++step) {
    if (!running.empty() && dice() % 3 == 0)
      running.erase(running.begin() + static_cast<ptrdiff_t>(dice() % running.size()));
    offer.nodes[0].holdings.clear();
    for (const auto& [plan, seats] : running) hold(plan, offer);
    const auto seats = static_cast<uint32_t>(dice() % 4);
    const std::array bindings = {"", "--cpus-per-rank 1", "--map-by package", "--bind-to core"};
    const Result<v1::Plan> started = plan_line(
        fmt::format("-n {} {} {}", 1 + dice() % 2, bindings.at(dice() % bindings.size()),
                    seats == 0 ? "--gpus-per-rank 1" : fmt::format("--ranks-per-gpu {}", seats)),
        offer);
    if (started) running.emplace_back(*started, seats);
    SeatsByGpu asked;
    for (const auto& [plan, its_seats] : running) {
      for (const auto& [rank, placed] : by_rank(plan))
        asked[placed.binding->gpus()].insert(its_seats);
    }
    for (const auto& [gpu, numbers] : asked) {
      EXPECT_EQ(*numbers.begin(), *numbers.rbegin());
      EXPECT_LE(numbers.size(), std::max(*numbers.begin(), 1U));
      most_together = std::max(most_together, numbers.size());
    }
  }
  EXPECT_EQ(most_together, 3);
}

}  // namespace
}  // namespace rankd
