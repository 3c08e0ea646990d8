// Random requests on random clusters. Each job that fits then holds its cores against the next.
#include <gtest/gtest.h>

#include <random>

#include "tests/placement/synthetic_cluster.h"

namespace rankd {
namespace {

class Dice {
 public:
  explicit Dice(uint32_t seed) : engine_(seed) {}
  uint32_t roll(uint32_t least, uint32_t most) { return least + engine_() % (most - least + 1); }
  bool one_in(uint32_t count) { return roll(1, count) == 1; }
  std::string pick(std::initializer_list<const char*> choices) {
    return choices.begin()[engine_() % choices.size()];
  }

 private:
  std::mt19937 engine_;
};

NodeOffer random_node(Dice& dice, size_t number) {
  std::string description;
  for (const char* level : {"package:", " l3:", " [numa] core:", " pu:"})
    description += level + std::to_string(dice.roll(1, 3));
  const Machine plain = Topology::from_description(description).value();
  const std::vector<CpuSet>& memories = plain->objects(Topology::Level::kNuma);
  std::vector<GpuDevice> gpus(dice.roll(0, 4));
  for (uint32_t at = 0; at < gpus.size(); ++at)
    gpus[at] = {GpuVendor::kNvidia, Gpu(at), memories[dice.roll(0, 8) % memories.size()]};
  const Machine machine =
      Topology::from_description(description, gpus, dice.one_in(3) ? memories.back() : CpuSet())
          .value();
  // A grant with holes makes the packages uneven, as offline CPUs do.
  NodeOffer node{fmt::format("n{}", number), machine, {}, machine->gpus()};
  const bool has_holes = dice.one_in(2);
  for (const OsCpu cpu : machine->cpus()) {
    if (!has_holes || !dice.one_in(4) || node.cpus.empty()) node.cpus.insert(cpu);
  }
  return node;
}

struct RandomRequest {
  std::string line;
  // 0 if it leaves the size open.
  uint32_t size = 0;
  // It asks for CPUs of each rank's own, and for nothing that lets ranks share.
  bool ranks_apart = false;
};

RandomRequest random_request(Dice& dice, size_t nodes) {
  RandomRequest made;
  const auto maybe = [&](uint32_t odds, const std::string& words) {
    if (dice.one_in(odds)) made.line += " " + words;
  };
  made.ranks_apart = dice.one_in(2);
  if (made.ranks_apart) {
    made.line += dice.pick({"--bind-to core", "--bind-to hwthread", "--cpus-per-rank 2",
                            "--cpus-per-rank 3 --use-hwthread-cpus",
                            "--cpu-set 2,0,1 --bind-to cpu-list:ordered"});
  } else {
    maybe(3, dice.pick({"OMP_NUM_THREADS=2", "I_MPI_PIN_DOMAIN=3", "I_MPI_PIN_DOMAIN=numa",
                        "I_MPI_PIN_DOMAIN=auto:scatter", "I_MPI_PIN_DOMAIN=2:platform",
                        "I_MPI_PIN_PROCESSOR_LIST=2,0", "I_MPI_PIN_PROCESSOR_LIST=allcores",
                        "I_MPI_PIN_CELL=core"}));
    maybe(4, "I_MPI_PIN_ORDER=" + dice.pick({"compact", "spread", "scatter", "range"}));
    maybe(2, "--dialect " + dice.pick({"intel", "mpich"}));
    maybe(3,
          "--bind-to " + dice.pick({"none", "package", "numa", "core:2", "core:overload-allowed"}));
    maybe(4, "--oversubscribe");
  }
  maybe(2, "--map-by " + dice.pick({"node", "core", "package", "l3cache", "numa:span",
                                    "ppr:2:package", "ppr:1:numa", "hwthread"}));
  // Ranks that are mapped to the threads of a core and bound to it have asked to share it.
  if (made.line.starts_with("--bind-to core") && made.line.ends_with("hwthread"))
    made.ranks_apart = false;
  maybe(3, "--rank-by " + dice.pick({"slot", "node", "fill", "span", "package"}));
  maybe(6, fmt::format("-ppn {}", dice.roll(1, 3)));
  maybe(6, "--gpus-per-rank 1");
  maybe(6, "--mem-bind local");
  maybe(10, "--core-kind performance");
  maybe(3, fmt::format("-H n[1-{}]:6", nodes));
  if (dice.one_in(6)) return made;
  for (uint32_t app = dice.roll(1, 2); app > 0; --app) {
    const uint32_t size = dice.roll(1, 5);
    made.size += size;
    made.line += fmt::format(" -n {}{}", size, app > 1 ? " app :" : "");
  }
  return made;
}

void check_and_hold(const RandomRequest& asked, const v1::Plan& plan, ClusterOffer& offer) {
  size_t size = 0;
  for (const v1::NodePlan& node_plan : plan.nodes()) {
    NodeOffer& node = *std::ranges::find(offer.nodes, node_plan.host(), &NodeOffer::name);
    const Holding held{"another job", cpu_set(node_plan.held_cpus()),
                       GpuSet::parse(node_plan.held_gpus()).value()};
    EXPECT_TRUE(node.cpus.includes(held.cpus));
    for (const Holding& other : node.holdings) {
      EXPECT_FALSE(node.topology->whole_cores(other.cpus).intersects(held.cpus));
      EXPECT_FALSE(other.gpus.intersects(held.gpus));
    }
    EXPECT_TRUE(std::ranges::is_sorted(node_plan.ranks()));
    CpuSet used;
    GpuSet used_gpus;
    for (const uint32_t number : node_plan.bindings()) {
      const v1::Binding& binding = plan.bindings(static_cast<int>(number));
      const CpuSet cpus = cpu_set(binding.cpus());
      const GpuSet gpus = GpuSet::parse(binding.gpus()).value();
      EXPECT_FALSE(cpus.empty());
      EXPECT_FALSE(asked.ranks_apart && used.intersects(cpus));
      EXPECT_EQ(gpus.size(), asked.line.contains("--gpus") ? 1 : 0);
      EXPECT_FALSE(used_gpus.intersects(gpus));
      used |= cpus;
      used_gpus |= gpus;
      ++size;
    }
    EXPECT_EQ(held.cpus, node.topology->whole_cores(used) & node.cpus);
    EXPECT_EQ(held.gpus, used_gpus);
    EXPECT_FALSE(asked.ranks_apart && node_plan.crowded());
    node.holdings.push_back(held);
  }
  const std::map<uint32_t, PlacedRank> ranks = by_rank(plan);
  ASSERT_EQ(ranks.size(), size);
  ASSERT_GT(size, 0);
  EXPECT_EQ(ranks.rbegin()->first, size - 1);
  EXPECT_TRUE(asked.size == 0 || asked.size == size);
}

TEST(PlacementProperties, EachRankHasOnePlaceInsideItsGrantAndApartFromOthers) {
  size_t planned = 0;
  size_t busy = 0;
  for (uint32_t seed = 1; seed <= 300 && !HasFailure(); ++seed) {
    Dice dice(seed);
    ClusterOffer idle;
    for (uint32_t count = dice.roll(1, 3); idle.nodes.size() < count;)
      idle.nodes.push_back(random_node(dice, idle.nodes.size() + 1));
    ClusterOffer offer = idle;
    for (int job = 0; job < 6; ++job) {
      const RandomRequest asked = random_request(dice, offer.nodes.size());
      SCOPED_TRACE(fmt::format("seed {}, job {}: {}", seed, job, asked.line));
      const v1::JobSpec spec = request(asked.line).value();
      const Result<v1::Plan> plan = plan_job(spec, offer);
      EXPECT_EQ(summary(plan_job(spec, offer)), summary(plan));
      const bool is_busy = !plan && plan.error().kind == ErrorKind::kBusy;
      EXPECT_EQ(plan_job(spec, idle).has_value(), plan || is_busy);
      if (plan) check_and_hold(asked, *plan, offer);
      planned += plan ? 1 : 0;
      busy += is_busy ? 1 : 0;
    }
  }
  // The generator must go on reaching both outcomes.
  EXPECT_GT(planned, 500);
  EXPECT_GT(busy, 200);
}

}  // namespace
}  // namespace rankd
