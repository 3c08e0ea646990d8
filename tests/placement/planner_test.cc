#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lib/model/formats/text_file.h"
#include "tests/placement/synthetic_cluster.h"

namespace rankd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

TEST(Planner, GivesTheGoldenPlans) {
  const ScratchFolder folder;
  ClusterOffer offer;
  std::string command;
  size_t checked = 0;
  const auto run = [&](std::string_view line, size_t number) -> Result<> {
    const std::string_view verb = line.substr(0, line.find(' '));
    const std::string rest(trim(line.substr(verb.size())));
    if (verb == "on") {
      offer = cluster_of(machine(rest), 4);
    } else if (verb == "file") {
      std::string text = rest.substr(rest.find(' '));
      std::ranges::replace(text, '|', '\n');
      folder.write(rest.substr(0, rest.find(' ')), text);
    } else if (verb == "$") {
      command = rest;
    } else {
      const testing::ScopedTrace trace(RANKD_GOLDEN_PLANS, static_cast<int>(number), command);
      const std::string plan = summary(plan_line(command, offer));
      if (verb == "=") {
        EXPECT_EQ(plan, rest);
      } else {
        EXPECT_THAT(plan, testing::AllOf(StartsWith("error: "), HasSubstr(rest)));
      }
      ++checked;
    }
    return {};
  };
  TextFile::read(RANKD_GOLDEN_PLANS).value().for_each_line(run).value();
  EXPECT_GT(checked, 100);
}

// Two nodes of 8 cores and 4 GPUs, where job 17 holds most of the first.
class BusyCluster : public testing::Test {
 protected:
  BusyCluster() {
    offer.nodes[0].holdings.push_back({"job 17", cpu_set("0-5"), GpuSet::parse("0,2").value()});
  }
  std::string plan(std::string_view line) const { return summary(plan_line(line, offer)); }

  ClusterOffer offer = cluster_of(machine("nvidia"), 2);
};

TEST_F(BusyCluster, GivesOnlyFreeCoresAndGpus) {
  EXPECT_EQ(plan("-n 3"), "n1: 6 7 n2: 0");
  EXPECT_EQ(plan("-n 2 --bind-to none"), "n1: (6-7) (6-7)");
  EXPECT_EQ(plan("-n 1 --dialect intel"), "n1: 6-7");
  EXPECT_EQ(plan("-n 2 --gpus-per-rank 1"), "n1: 6/gpu:1 7/gpu:3");
  EXPECT_EQ(plan("--cpus-per-rank 2"), "n1: 6-7 n2: 0-1 2-3 4-5 6-7");
}

TEST_F(BusyCluster, PassesOverANodeThatCannotTakeItsWholeCount) {
  EXPECT_EQ(plan("-n 3 -ppn 3"), "n2: 0 1 2");
  EXPECT_EQ(plan("-n 2 --map-by ppr:1:package"), "n2: 0-3 4-7");
  EXPECT_EQ(plan("-n 4 -ppn 4 --dialect intel"), "n2: 0-1 2-3 4-5 6-7");
}

TEST_F(BusyCluster, IsBusyOnlyIfTheJobWouldFitWhenIdle) {
  EXPECT_EQ(plan("-n 11"),
            "busy: the job needs 11 cores, but job 17 holds CPUs 0-5 and GPUs 0,2 on n1");
  EXPECT_THAT(plan("-n 17"), StartsWith("error: 17 ranks do not fit in 16 slots"));
}

TEST_F(BusyCluster, NeverShrinksOrCrowdsAJobToMakeItFit) {
  for (const char* line :
       {"-H n1:4", "OMP_NUM_THREADS=4 -n 1 -H n1", "-n 20 --oversubscribe",
        "--dialect intel -n 8 -ppn 4 -hosts n1,n2", "--dialect mpich -n 8 -hosts n1,n2",
        "-n 3 -H n1:3 --bind-to core:overload-allowed"}) {
    EXPECT_THAT(plan(line), StartsWith("busy: ")) << line;
  }
}

TEST_F(BusyCluster, NamesTheJobThatAnExactPlaceCollidesWith) {
  const ScratchFolder folder;
  folder.write("ranks", "rank 0=n1 slot=5-6");
  for (const char* line : {"-rf ranks", "I_MPI_PIN_PROCESSOR_LIST=6,5 -H n1:2",
                           "-H n1 --map-by PE-LIST=5,6:ORDERED"}) {
    EXPECT_THAT(plan(line), testing::AllOf(StartsWith("busy: "), HasSubstr("job 17"))) << line;
  }
}

TEST_F(BusyCluster, SharesOnlyWhenItMustAndHoldsNothing) {
  const v1::Plan apart = plan_line("-H n1:2 --if-busy share", offer).value();
  EXPECT_EQ(summary(apart), "n1: 6 7");
  EXPECT_FALSE(apart.nodes(0).crowded());
  EXPECT_EQ(apart.nodes(0).held_cpus(), "");
  const v1::Plan shared = plan_line("-H n1:3 --if-busy share", offer).value();
  EXPECT_EQ(summary(shared), "n1: 0 1 2");
  EXPECT_TRUE(shared.nodes(0).crowded());
  EXPECT_EQ(shared.nodes(0).held_cpus(), "");
}

TEST_F(BusyCluster, StandaloneRunsUnboundWithANoticeUnlessToldToWait) {
  offer.standalone = true;
  offer.nodes.pop_back();
  const v1::Plan unbound = plan_line("-n 3", offer).value();
  EXPECT_EQ(summary(unbound), "n1: (0-7) (0-7) (0-7)");
  EXPECT_THAT(unbound.notices(), ElementsAre(HasSubstr("job 17")));
  EXPECT_EQ(unbound.nodes(0).held_cpus(), "");
  EXPECT_THAT(plan("-n 3 --if-busy wait"), StartsWith("busy: "));
  EXPECT_THAT(plan_line("", offer)->app_sizes(), ElementsAre(8));
}

TEST(Planner, StandaloneOversubscribesOnlyWithoutAHostList) {
  ClusterOffer offer = cluster_of(machine("flat"), 1);
  offer.standalone = true;
  offer.nodes[0].cpus = cpu_set("2-3");
  const v1::Plan plan = plan_line("-n 3", offer).value();
  EXPECT_EQ(summary(plan), "n1: (2-3) (2-3) (2-3)");
  EXPECT_THAT(plan.notices(),
              ElementsAre("3 ranks are more than the 2 slots here, so they run unbound"));
  EXPECT_TRUE(plan.nodes(0).crowded());
  EXPECT_EQ(plan.nodes(0).held_cpus(), "");
  EXPECT_EQ(plan.slots(), 2);
  EXPECT_THAT(summary(plan_line("-n 3 -H localhost:2", offer)), StartsWith("error: "));
  EXPECT_THAT(plan_line("-n 3 --oversubscribe", offer)->notices(), IsEmpty());
}

TEST(Planner, HoldsWholeCoresButNeverMoreThanItsGrant) {
  ClusterOffer offer = cluster_of(machine("smt"), 1);
  EXPECT_EQ(plan_line("-n 1 --bind-to hwthread", offer)->nodes(0).held_cpus(), "0,16");
  EXPECT_EQ(plan_line("-n 1 --bind-to none", offer)->nodes(0).held_cpus(), "0-31");
  EXPECT_EQ(plan_line("LSB_MCPU_HOSTS=n1~1 LSB_BIND_CPU_LIST=0", offer)->nodes(0).held_cpus(), "0");
  offer.nodes[0].holdings.push_back({"job 1", cpu_set("0")});
  EXPECT_EQ(summary(plan_line("LSB_MCPU_HOSTS=n1~1 LSB_BIND_CPU_LIST=16", offer)), "n1: 16");
  EXPECT_EQ(summary(plan_line("-n 1", offer)), "n1: 1,17");
}

TEST(Planner, PassesOverLoginAndUnavailableNodesUnlessTheyAreNamed) {
  ClusterOffer offer = cluster_of(machine("flat"), 4);
  offer.nodes[0].cpus = {};
  offer.nodes[1].unavailable = "drained";
  offer.nodes[3] = cluster_of(machine("nvidia"), 4).nodes[3];
  EXPECT_EQ(summary(plan_line("-n 1", offer)), "n3: 0");
  EXPECT_EQ(summary(plan_line("-n 1 --gpus-per-rank 1", offer)), "n4: 4-5/gpu:0");
  EXPECT_EQ(summary(plan_line("-H localhost", offer)), "error: host n1 offers no CPUs to jobs");
  EXPECT_EQ(plan_line("-H n2", offer).error().kind, ErrorKind::kConflict);
}

TEST(Planner, MatchesShortAndFullNamesButNotTwoDomains) {
  ClusterOffer offer = cluster_of(machine("flat"), 3);
  offer.nodes[0].name = "a.one.org";
  offer.nodes[1].name = "b.one.org";
  offer.nodes[2].name = "b.two.org";
  EXPECT_EQ(summary(plan_line("-H a,b.two.org,A.one.org", offer)), "a.one.org: 0 1 b.two.org: 0");
  EXPECT_THAT(summary(plan_line("-H b", offer)), HasSubstr("several hosts are called b"));
  EXPECT_THAT(summary(plan_line("-H a.two.org", offer)), HasSubstr("unknown host a.two.org"));
}

TEST(Planner, ListsTheHostsThatARequestMayUse) {
  const auto hosts = [](std::string_view line) { return named_hosts(request(line).value()); };
  EXPECT_THAT(hosts("-n 2"), IsEmpty());
  EXPECT_THAT(hosts("-H b,a,b.org app : -H c"), ElementsAre("b", "a", "c"));
  EXPECT_THAT(hosts("SLURM_JOB_NODELIST=n[1-3] -H +n1"), ElementsAre("n2"));
  EXPECT_THAT(hosts("SLURM_JOB_NODELIST=n[1-2] -H localhost"), ElementsAre("n1", "n2"));
}

TEST(Planner, ObeysAResourceManagersPlacesInsideTheGrant) {
  ClusterOffer offer = cluster_of(machine("nvidia"), 2);
  offer.nodes[1].cpus = cpu_set("4-7");
  offer.nodes[1].mems = NumaSet::parse("1").value();
  v1::JobSpec spec;
  spec.add_apps();
  v1::RankPlace& place = *spec.mutable_placement()->add_ranks();
  place.set_host("n2");
  place.set_cpus("4,6");
  place.set_mems("1");
  place.set_gpus("3");
  EXPECT_EQ(summary(plan_job(spec, offer)), "n2: 4,6/bind:1/gpu:3");
  EXPECT_EQ(plan_job(spec, offer)->nodes(0).held_gpus(), "3");
  place.set_mems("0");
  EXPECT_THAT(summary(plan_job(spec, offer)), HasSubstr("NUMA node 0 is outside"));
  place.set_gpus("4");
  EXPECT_THAT(summary(plan_job(spec, offer)), HasSubstr("GPU 4 is not one"));
  place.set_cpus("3-4");
  EXPECT_THAT(summary(plan_job(spec, offer)), HasSubstr("rank 0 on n2: CPU 3 is outside"));
}

TEST(Planner, ShowsARankItsGpusInTheVendorsWords) {
  const auto variables = [](std::string_view vendor, const std::string& inherited) {
    return plan_line(inherited + " -n 1 --gpus-per-rank 2", cluster_of(machine(vendor), 1))
        .value()
        .bindings(0)
        .environment();
  };
  EXPECT_THAT(variables("nvidia", ""),
              ElementsAre("CUDA_VISIBLE_DEVICES=0,1", "CUDA_DEVICE_ORDER=PCI_BUS_ID"));
  EXPECT_EQ(variables("nvidia", "CUDA_VISIBLE_DEVICES=GPU-3ab,2,-1,0")[0],
            "CUDA_VISIBLE_DEVICES=GPU-3ab,2");
  EXPECT_THAT(variables("amd", "ROCR_VISIBLE_DEVICES=1,2,3 HIP_VISIBLE_DEVICES=1,2"),
              ElementsAre("ROCR_VISIBLE_DEVICES=2,3", "HIP_VISIBLE_DEVICES=0,1"));
  EXPECT_THAT(variables("amd", "ROCR_VISIBLE_DEVICES=2,3 CUDA_VISIBLE_DEVICES=2,3"),
              ElementsAre("ROCR_VISIBLE_DEVICES=2,3", "CUDA_VISIBLE_DEVICES=0,1"));
  EXPECT_THAT(variables("intel", "ZE_AFFINITY_MASK=2.0,2.1,3"),
              ElementsAre("ZE_AFFINITY_MASK=2.0,2.1", "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE"));
}

// Each rank's host and the value of one of its variables, such as "n1=0 n2=3".
std::string rank_values(std::string_view name, std::string_view line, const ClusterOffer& offer) {
  const Result<v1::Plan> plan = plan_line(line, offer);
  if (!plan) return summary(plan);
  std::string text;
  for (const auto& [rank, placed] : by_rank(*plan)) {
    Environment environment;
    environment.put_all(placed.binding->environment());
    text += fmt::format(" {}={}", placed.node->host(), environment.get(name).value_or("unset"));
  }
  return std::string(trim(text));
}

class IntelTiles : public testing::Test {
 protected:
  std::string masks(const std::string& line) const {
    return rank_values("ZE_AFFINITY_MASK", line + " --gpus-per-rank 1", offer);
  }
  std::string hierarchy(const std::string& inherited) const {
    return rank_values("ZE_FLAT_DEVICE_HIERARCHY", inherited + " -n 1 --gpus-per-rank 1", offer);
  }

  // The controller knows a machine only from its XML.
  ClusterOffer offer = cluster_of(Topology::from_xml(machine("tiled")->to_xml()).value(), 1);
};

TEST_F(IntelTiles, EachTileOfAMaskIsAGpu) {
  EXPECT_EQ(masks("ZE_AFFINITY_MASK=0.0,0.1"), "n1=0.0 n1=0.1");
  EXPECT_EQ(masks("ZE_AFFINITY_MASK=0.1,1,1.0,2.2,9.0"), "n1=0.1 n1=1");
  EXPECT_EQ(masks("ZE_AFFINITY_MASK=0.0,0.1 --map-by package"), "n1=0.0 n1=0.1");
  EXPECT_EQ(masks("ZE_AFFINITY_MASK=0.0,0.1 -n 2 --bind-to user:0,1"), "n1=0.0 n1=0.1");
  EXPECT_THAT(masks("ZE_AFFINITY_MASK=0.0,0.1 -n 3"), HasSubstr("n1 has 2 that the job may use"));
  EXPECT_EQ(hierarchy("ZE_AFFINITY_MASK=0.0,0.1"), "n1=COMPOSITE");
  // The mask is believed where the driver does not tell of tiles.
  offer = cluster_of(machine("intel"), 1);
  EXPECT_EQ(masks("ZE_AFFINITY_MASK=0.0,0.1"), "n1=0.0 n1=0.1");
}

TEST_F(IntelTiles, PlainNumbersCountTilesUnlessTheHierarchyIsComposite) {
  EXPECT_EQ(summary(plan_line("ZE_AFFINITY_MASK=2,3,7 --gpus-per-rank 1", offer)),
            "n1: 6/gpu:1 7/gpu:1 2-3/gpu:3");
  EXPECT_EQ(masks("ZE_AFFINITY_MASK=2,3,7"), "n1=2 n1=3 n1=7");
  EXPECT_EQ(hierarchy("ZE_AFFINITY_MASK=2,3,7"), "n1=FLAT");
  EXPECT_EQ(masks("ZE_AFFINITY_MASK=2,3,7 ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE"), "n1=2 n1=3");
  EXPECT_EQ(masks("ZE_FLAT_DEVICE_HIERARCHY=FLAT"), "n1=0 n1=1 n1=2 n1=3 n1=4 n1=5 n1=6 n1=7");
  EXPECT_EQ(hierarchy("ZE_FLAT_DEVICE_HIERARCHY=COMBINED"), "n1=COMBINED");
  EXPECT_EQ(masks(""), "n1=0 n1=1 n1=2 n1=3");
  EXPECT_EQ(hierarchy(""), "n1=COMPOSITE");
}

TEST_F(IntelTiles, RanksNeverShareATileAndJobsNeverACard) {
  const ScratchFolder folder;
  folder.write("ranks", "rank 0=n1 slot=0\nrank 1=n1 slot=1\n");
  EXPECT_EQ(masks("ZE_AFFINITY_MASK=0.0,0.1 --rankfile ranks"), "n1=0.0 n1=0.1");
  EXPECT_EQ(rank_values("ZE_AFFINITY_MASK",
                        "--gpus-per-rank 1 -n 1 -env ZE_AFFINITY_MASK 0.0 app : -n 1 -env "
                        "ZE_AFFINITY_MASK 0,1.1 app : -n 1 -env ZE_AFFINITY_MASK 0.0,0.1",
                        offer),
            "n1=0.0 n1=1.1 n1=0.1");
  EXPECT_EQ(plan_line("ZE_AFFINITY_MASK=1.1 --gpus-per-rank 1", offer)->nodes(0).held_gpus(), "1");
  offer.nodes[0].holdings.push_back({"job 17", {}, GpuSet::parse("0").value()});
  EXPECT_EQ(masks("ZE_AFFINITY_MASK=0.0,0.1,1.0 -n 1"), "n1=1.0");
}

// Two nodes whose daemons a starter gave these variables. Jobs come from n1.
ClusterOffer granted(std::string_view kind, std::vector<std::string> first,
                     std::vector<std::string> second) {
  ClusterOffer offer = cluster_of(machine(kind), 2);
  offer.nodes[0].gpu_variables = std::move(first);
  offer.nodes[1].gpu_variables = std::move(second);
  return offer;
}

TEST(GpuGrants, EachHostChoosesWithinItsOwn) {
  const auto devices = [](const std::string& line, std::vector<std::string> second) {
    return rank_values("CUDA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES=0,1 --gpus-per-rank 1 " + line,
                       granted("nvidia", {"CUDA_VISIBLE_DEVICES=0,1"}, std::move(second)));
  };
  EXPECT_EQ(devices("", {"CUDA_VISIBLE_DEVICES=3"}), "n1=0 n1=1 n2=3");
  EXPECT_EQ(devices("-genvnone", {"CUDA_VISIBLE_DEVICES=3"}), "n1=0 n1=1 n2=3");
  EXPECT_EQ(devices("", {"CUDA_VISIBLE_DEVICES=GPU-2abc"}), "n1=0 n1=1 n2=GPU-2abc");
  EXPECT_EQ(devices("", {"CUDA_VISIBLE_DEVICES="}), "n1=0 n1=1");
  EXPECT_EQ(devices("", {}), "n1=0 n1=1 n2=0 n2=1 n2=2 n2=3");
  const ScratchFolder folder;
  folder.write("ranks", "rank 0=n1 slot=0\nrank 1=n2 slot=0\n");
  EXPECT_EQ(devices("--rankfile ranks", {"CUDA_VISIBLE_DEVICES=3"}), "n1=0 n2=3");
}

TEST(GpuGrants, AListThatTheUserSetNarrowsEachGrantAndNeverWidensIt) {
  const ClusterOffer offer =
      granted("nvidia", {"CUDA_VISIBLE_DEVICES=0,1"}, {"CUDA_VISIBLE_DEVICES=2,3"});
  EXPECT_EQ(
      rank_values("CUDA_VISIBLE_DEVICES",
                  "CUDA_VISIBLE_DEVICES=0,1 -x CUDA_VISIBLE_DEVICES=1,2 --gpus-per-rank 1", offer),
      "n1=1 n2=2");
}

TEST(GpuGrants, AmdsAndIntelsVariablesFollowTheHostToo) {
  const ClusterOffer amd = granted("amd", {"ROCR_VISIBLE_DEVICES=0", "HIP_VISIBLE_DEVICES=0"},
                                   {"ROCR_VISIBLE_DEVICES=2,3", "GPU_DEVICE_ORDINAL=2,3"});
  const std::string line = "ROCR_VISIBLE_DEVICES=0 HIP_VISIBLE_DEVICES=0 --gpus-per-rank 1";
  EXPECT_EQ(rank_values("ROCR_VISIBLE_DEVICES", line, amd), "n1=0 n2=2 n2=3");
  EXPECT_EQ(rank_values("HIP_VISIBLE_DEVICES", line, amd), "n1=0 n2=0 n2=0");
  EXPECT_EQ(rank_values("GPU_DEVICE_ORDINAL", line, amd), "n1=unset n2=0 n2=0");
  const ClusterOffer intel =
      granted("tiled", {"ZE_AFFINITY_MASK=0.0"}, {"ZE_AFFINITY_MASK=3.0,3.1"});
  EXPECT_EQ(rank_values("ZE_AFFINITY_MASK", "ZE_AFFINITY_MASK=0.0 --gpus-per-rank 1", intel),
            "n1=0.0 n2=3.0 n2=3.1");
}

TEST(Planner, KeepsEachRankInOnePackageRoundHeldCores) {
  ClusterOffer offer =
      cluster_of(Topology::from_description("package:2 [numa] core:16 pu:1").value(), 1);
  const auto plan = [&](std::string_view line) { return summary(plan_line(line, offer)); };
  EXPECT_EQ(plan("OMP_NUM_THREADS=7 -n 4"), "n1: 0-6 7-13 16-22 23-29");
  offer.nodes[0].holdings.push_back({"job 17", cpu_set("0-3")});
  EXPECT_EQ(plan("OMP_NUM_THREADS=7 -n 3"), "n1: 4-10 16-22 23-29");
  // Only split ranks fit here, and they do not wait for the other job.
  EXPECT_EQ(plan("OMP_NUM_THREADS=7 -n 4"), "n1: 4-10 11-17 18-24 25-31");
}

TEST(Planner, KeepsEachRankInOnePackageOfANumaNodeThatSpansSeveral) {
  const Machine one_memory = Topology::from_description("[numa] package:2 core:4 pu:1").value();
  EXPECT_EQ(summary(plan_line("OMP_NUM_THREADS=3 -n 2", cluster_of(one_memory, 1))), "n1: 0-2 4-6");
}

TEST(Planner, KeepsARankInOneNumaNodeOnlyIfItStaysBesideItsGpu) {
  std::vector<GpuDevice> gpus;
  for (Gpu gpu; gpu.value < 3; ++gpu.value) {
    gpus.push_back({GpuVendor::kNvidia, gpu, cpu_set("0-15")});
  }
  const ClusterOffer offer =
      cluster_of(Topology::from_description("package:2 l3:2 [numa] core:8 pu:1", gpus).value(), 1);
  EXPECT_EQ(summary(plan_line("OMP_NUM_THREADS=5 -n 2 --gpus-per-rank 1", offer)),
            "n1: 0-4/gpu:0 8-12/gpu:1");
  EXPECT_EQ(summary(plan_line("OMP_NUM_THREADS=5 -n 3 --gpus-per-rank 1", offer)),
            "n1: 0-4/gpu:0 5-9/gpu:1 10-14/gpu:2");
}

TEST(Planner, SharesWhatOtherJobsHaveLeft) {
  ClusterOffer offer = cluster_of(machine("nvidia"), 1);
  offer.nodes[0].holdings.push_back({"job 17", cpu_set("4-5"), GpuSet::parse("0").value()});
  EXPECT_EQ(summary(plan_line("-n 1 --gpus-per-rank 1", offer)), "n1: 6-7/gpu:1");
  EXPECT_EQ(summary(plan_line("-n 3 --env-preset torch", offer)), "n1: 0-1 2-3 6-7");
}

TEST(Planner, SharesAGrantAmongGpusThatHaveNoCoreOfItNearThem) {
  ClusterOffer offer = cluster_of(machine("nvidia"), 1);
  offer.nodes[0].cpus = cpu_set("0-3");
  offer.nodes[0].gpus = GpuSet::parse("0,2").value();
  EXPECT_EQ(summary(plan_line("-n 2 --gpus-per-rank 1", offer)), "n1: 0-1/gpu:2 2-3/gpu:0");
}

TEST(Planner, ListsSpareCpusOnlyWhereNothingChoseOrRationsTheCores) {
  ClusterOffer offer = cluster_of(machine("flat"), 1);
  const auto node = [&](std::string_view line) { return plan_line(line, offer).value().nodes(0); };
  EXPECT_TRUE(node("-n 2").default_binding());
  EXPECT_EQ(node("-n 2").spare_cpus(), "");
  offer.standalone = true;
  EXPECT_EQ(node("-n 2").spare_cpus(), "2-7");
  EXPECT_TRUE(node("--array 1-2 -n 2").default_binding());
  for (const char* line : {"--array 1-2 -n 2", "-n 3 --env-preset torch", "-n 2 --if-busy share"})
    EXPECT_EQ(node(line).spare_cpus(), "") << line;
  for (const char* line : {"-n 2 --bind-to core", "-n 2 --cpus-per-rank 1", "-n 2 --map-by core",
                           "OMP_NUM_THREADS=1 -n 2", "MKL_NUM_THREADS=2 -n 2", "-n 9",
                           "-n 1 app : -n 1 --cpus-per-rank 1"}) {
    EXPECT_FALSE(node(line).default_binding()) << line;
    EXPECT_EQ(node(line).spare_cpus(), "") << line;
  }
}

TEST(Planner, KeepsThePlanOfManyLikeNodesSmall) {
  const v1::Plan plan = plan_line("--map-by node", cluster_of(machine("smt"), 4096)).value();
  EXPECT_THAT(plan.app_sizes(), ElementsAre(65536));
  EXPECT_EQ(plan.bindings_size(), 16);
  EXPECT_EQ(plan.nodes(4095).ranks(15), 65535);
}

}  // namespace
}  // namespace rankd
