// What the ledger records, and what it sums up for the site's limits.
#include "lib/controller/logic/ledger.h"

#include <gtest/gtest.h>

namespace rankd {
namespace {

constexpr LimitHolder kAlice{.id = 1000};
constexpr LimitHolder kStudents{.is_group = true, .id = 50};

class LedgerTest : public testing::Test {
 protected:
  // Two hardware threads to a core, so CPUs 0-1 are the first core.
  Node& describe(const std::string& name, const std::string& machine = "core:4 pu:2") {
    const auto topology = Topology::from_description(machine).value();
    wire::NodeDescription description;
    description.set_name(name);
    description.set_cpus(topology->cpus().to_string());
    Node& node = *nodes_.describe(description, topology).value();
    node.state = v1::NODE_STATE_UP;
    return node;
  }

  static wire::JobHeader header_of(uint64_t job) {
    wire::JobHeader header;
    header.set_job(job);
    header.set_uid(kAlice.id);
    return header;
  }

  // The same CPUs on each host, with 100 bytes of memory for each core.
  static v1::Plan plan_on(const std::vector<std::string>& hosts, const std::string& cpus,
                          bool is_held = true) {
    v1::Plan plan;
    plan.add_bindings()->set_cpus(cpus);
    for (const std::string& host : hosts) {
      v1::NodePlan& part = *plan.add_nodes();
      part.set_host(host);
      part.add_bindings(0);
      if (is_held) part.set_held_cpus(cpus);
      part.mutable_memory_charge()->set_cpus(cpus);
      part.mutable_memory_charge()->set_bytes_per_core(100);
    }
    return plan;
  }

  void start(uint64_t job, const v1::Plan& plan,
             const std::vector<LimitHolder>& holders = {kAlice}) {
    ledger_.hold(header_of(job), {}, plan).value();
    ledger_.count_for(holders, JobId(job), plan);
  }

  std::string obstacles(const Node& node, const Applicant& applicant) const {
    std::string text;
    for (const Holding& holding : make_offer(node, ledger_.on(node), applicant).holdings)
      text += fmt::format("{}: {};", holding.holder, holding.cpus.to_string());
    return text;
  }

  NodeTable nodes_;
  Ledger ledger_{nodes_};
  Node& n1_ = describe("n1");
  Node& n2_ = describe("n2");
};

TEST_F(LedgerTest, AJobIsReleasedOneNodeAtATime) {
  start(1, plan_on({"n1", "n2"}, "0-3"));
  EXPECT_EQ(ledger_.totals_of(kAlice), (ResourceTotals{4, 0, 400}));
  ledger_.release(JobId(1), n1_);
  ledger_.release(JobId(1), n1_);
  EXPECT_EQ(obstacles(n1_, {}), "");
  EXPECT_EQ(obstacles(n2_, {}), "job 1: 0-3;");
  EXPECT_EQ(ledger_.totals_of(kAlice), (ResourceTotals{2, 0, 200}));
}

TEST_F(LedgerTest, APlanThatCannotBeReadEntersNothing) {
  v1::Plan plan = plan_on({"n1", "n2"}, "0-1");
  plan.mutable_nodes(1)->set_held_cpus("many");
  EXPECT_FALSE(ledger_.hold(header_of(1), {}, plan));
  EXPECT_TRUE(ledger_.jobs_on(n1_).empty());
}

TEST_F(LedgerTest, ASharedCoreCountsOnceUntilItsLastJobIsReleased) {
  start(1, plan_on({"n1"}, "0-3"));
  const v1::Plan overlapping = plan_on({"n1"}, "3-5", false);
  EXPECT_EQ(ledger_.growth_by(header_of(0), {}, overlapping, kAlice)->cores, 1);
  EXPECT_EQ(ledger_.growth_by(header_of(0), {}, overlapping, std::nullopt)->cores, 2);
  start(2, overlapping);
  EXPECT_EQ(ledger_.totals_of(kAlice).cores, 3);
  ledger_.release(JobId(1), n1_);
  EXPECT_EQ(ledger_.totals_of(kAlice).cores, 2);
  ledger_.release(JobId(2), n1_);
  EXPECT_EQ(ledger_.totals_of(kAlice), ResourceTotals());
}

TEST_F(LedgerTest, SharedCoresStandOnlyInTheWayOfOtherUsers) {
  start(1, plan_on({"n1"}, "0-1", false));
  EXPECT_EQ(obstacles(n1_, {.uid = kAlice.id}), "");
  EXPECT_EQ(obstacles(n1_, {.uid = kAlice.id + 1}), "job 1: 0-1;");
}

TEST_F(LedgerTest, NewLimitsMoveAJobToOtherHolders) {
  const v1::Plan plan = plan_on({"n1"}, "0-1");
  start(1, plan, {});
  ledger_.count_for({kAlice, kStudents}, JobId(1), plan);
  ledger_.count_for({kStudents}, JobId(1), plan);
  EXPECT_EQ(ledger_.totals_of(kAlice).cores, 0);
  EXPECT_EQ(ledger_.totals_of(kStudents).cores, 1);
}

TEST_F(LedgerTest, TotalsReturnToZeroAfterANodesHardwareHasChanged) {
  start(1, plan_on({"n1"}, "0-3"));
  start(2, plan_on({"n2"}, "0-1"));
  describe("n1", "core:8 pu:1");
  ledger_.release(JobId(1), n1_);
  EXPECT_EQ(ledger_.totals_of(kAlice), (ResourceTotals{1, 0, 100}));
}

TEST_F(LedgerTest, AJobThatOnlyHoldsFilesTakesUpNoCore) {
  v1::JobSpec spec;
  spec.mutable_preload()->set_holds_only(true);
  const v1::Plan plan = plan_on({"n1"}, "0-1", false);
  EXPECT_EQ(ledger_.growth_by(header_of(1), spec, plan, kAlice)->cores, 0);
  ledger_.hold(header_of(1), spec, plan).value();
  EXPECT_EQ(ledger_.jobs_on(n1_), std::vector{JobId(1)});
  EXPECT_EQ(obstacles(n1_, {.uid = kAlice.id + 1}), "");
}

TEST_F(LedgerTest, AllocationsLeftoversAndForeignClaimsAreObstaclesUntilTheyAreRemoved) {
  ledger_.reserve(7, n1_, {{CpuSet::parse("0-1").value()}});
  ledger_.set_foreign_claims(n1_, {{"a stranger", CpuSet::parse("2").value()}});
  ledger_.set_leftovers(n1_, {JobId(3)});
  EXPECT_EQ(obstacles(n1_, {}), "what is left of job 3: 0-7;allocation 7: 0-1;a stranger: 2;");
  ledger_.remove_leftover(n1_, JobId(3));
  ledger_.set_foreign_claims(n1_, {});
  EXPECT_EQ(obstacles(n1_, {.allocation = 7}), "");
  ledger_.unreserve(7, n1_);
  EXPECT_EQ(obstacles(n1_, {}), "");
}

}  // namespace
}  // namespace rankd
