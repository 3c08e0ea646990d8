#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lib/model/topology/mig_instances.h"
#include "tests/placement/synthetic_cluster.h"

namespace rankd {
namespace {

constexpr std::string_view kSmiListing =
    "GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-0abc-def)\n"
    "  MIG 3g.20gb     Device  0: (UUID: MIG-aa-01)\n"
    "GPU 1: NVIDIA A100-SXM4-40GB (UUID: GPU-1abc-def)\n"
    "GPU 2: NVIDIA A100-SXM4-40GB (UUID: GPU-2abc-def)\n"
    "  MIG 3g.20gb     Device  0: (UUID: MIG-cc-01)\n"
    "  MIG 3g.20gb     Device  1: (UUID: MIG-cc-02)\n";

// Each rank's CPUs and list, on the machine "nvidia" as the controller hears of it.
std::string plan_with_mig(const std::string& list, const std::string& options) {
  const std::vector<GpuDevice> gpus = with_mig_instances(machine("nvidia")->gpu_devices(), list,
                                                         [] { return std::string(kSmiListing); });
  const Machine node = Topology::from_description("package:2 [numa] core:4 pu:1", gpus).value();
  const Result<v1::Plan> plan =
      plan_line(fmt::format("CUDA_VISIBLE_DEVICES={} {}", list, options),
                cluster_of(Topology::from_xml(node->to_xml()).value(), 1));
  if (!plan) return plan.error().message;
  std::string text;
  for (const auto& [rank, placed] : by_rank(*plan)) {
    const std::string& entry = placed.binding->environment(0);
    text += fmt::format(" {}{}", placed.binding->cpus(), entry.substr(entry.find('=')));
  }
  return text.substr(1);
}

TEST(MigInstances, AreGivenOutBesideTheirCards) {
  EXPECT_EQ(plan_with_mig("MIG-cc-02,MIG-aa-01,MIG-cc-01,MIG-cc-02", "--gpus-per-rank 1"),
            "0-1=MIG-cc-02 4-7=MIG-aa-01 2-3=MIG-cc-01");
  EXPECT_EQ(plan_with_mig("MIG-GPU-1abc-def/1/0,MIG-GPU-3abc-def/2/0", "--ranks-per-gpu 2"),
            "4-5=MIG-GPU-1abc-def/1/0 6-7=MIG-GPU-1abc-def/1/0 "
            "0-1=MIG-GPU-3abc-def/2/0 2-3=MIG-GPU-3abc-def/2/0");
}

TEST(MigInstances, NeedNoKnownCardAndMayStandBesideWholeCards) {
  EXPECT_EQ(plan_with_mig("MIG-ee-01,MIG-ee-02", "--gpus-per-rank 1"),
            "0-3=MIG-ee-01 4-7=MIG-ee-02");
  EXPECT_EQ(plan_with_mig("3,MIG-aa-01", "--gpus-per-rank 1 --cpus-per-rank 1"), "0=3 4=MIG-aa-01");
}

TEST(MigInstances, AreRefusedWhereTheyCannotBeGivenOut) {
  EXPECT_THAT(plan_with_mig("MIG-aa-01", "-n 2 --gpus-per-rank 1"),
              testing::HasSubstr("n1 has 1 that the job may use"));
  EXPECT_THAT(plan_with_mig("MIG-<x>", "--gpus-per-rank 1"),
              testing::HasSubstr("not the name of a MIG instance"));
  EXPECT_THAT(summary(plan_line("CUDA_VISIBLE_DEVICES=MIG-aa-01 --gpus-per-rank 1",
                                cluster_of(machine("nvidia"), 1))),
              testing::HasSubstr("which the host does not offer"));
}

}  // namespace
}  // namespace rankd
