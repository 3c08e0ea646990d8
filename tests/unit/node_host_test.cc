#include "lib/node/host/node_host.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "fake_calls.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/base/os/run_folders.h"

namespace rankd {
namespace {

using testing::ElementsAre;
using Mode = Deployment::Mode;

TEST(DeploymentRules, OnlyTheSystemsClusterServesOtherUsers) {
  for (const Mode mode : {Mode::kStandalone, Mode::kJobDaemons, Mode::kPersonalCluster})
    EXPECT_TRUE(rules_of({.mode = mode}).personal);
  EXPECT_FALSE(rules_of({.mode = Mode::kSystemCluster}).personal);
}

TEST(DeploymentRules, ASystemNodeNeverRunsAnotherUsersJobAsItself) {
  EXPECT_FALSE(rules_of({Mode::kSystemCluster, true}).logged_in_by_owner);
  EXPECT_FALSE(rules_of({Mode::kPersonalCluster, false}).logged_in_by_owner);
  EXPECT_TRUE(rules_of({Mode::kPersonalCluster, true}).logged_in_by_owner);
}

TEST(DeploymentRules, OnlyTheShepherdsOfRankdOutliveTheirParent) {
  EXPECT_EQ(rules_of({Mode::kStandalone}).shepherd_parent, ShepherdParent::kRankrun);
  EXPECT_EQ(rules_of({Mode::kJobDaemons}).shepherd_parent, ShepherdParent::kProxy);
  EXPECT_EQ(rules_of({Mode::kPersonalCluster}).shepherd_parent, ShepherdParent::kDaemon);
  EXPECT_EQ(rules_of({Mode::kSystemCluster}).shepherd_parent, ShepherdParent::kDaemon);
}

TEST(DeploymentRules, SimulatedNodesUseLoopbackAndClaimNothing) {
  const DeploymentRules rules = rules_of({.mode = Mode::kPersonalCluster, .simulated = true});
  EXPECT_TRUE(rules.loopback);
  EXPECT_FALSE(rules.takes_claims);
  EXPECT_FALSE(rules.reads_gpu_grant);
}

wire::NodeDescription describe_this_machine(const Deployment& deployment,
                                            const HardwareRequest& request = {
                                                .finds_gpus = false}) {
  const DeploymentRules rules = rules_of(deployment);
  return describe_node(rules, "n1", find_hardware(rules, request).value());
}

TEST(NodeDescription, HasTheTopologyOnlyForAControllerInAnotherProcess) {
  EXPECT_EQ(describe_this_machine({Mode::kStandalone}).topology(), "");
  EXPECT_EQ(describe_this_machine({Mode::kJobDaemons, false}).topology(), "");
  EXPECT_TRUE(Topology::from_xml(describe_this_machine({Mode::kJobDaemons, true}).topology()));
  EXPECT_TRUE(Topology::from_xml(describe_this_machine({Mode::kPersonalCluster}).topology()));
}

TEST(NodeDescription, OffersTheCpusThatAPersonalNodeMayUseOrNone) {
  EXPECT_EQ(describe_this_machine({Mode::kJobDaemons}).cpus(), read_affinity(0)->to_string());
  EXPECT_EQ(describe_this_machine({Mode::kJobDaemons}, {.offers_cores = false}).cpus(), "");
}

TEST(NodeDescription, TakesNoClaimsOnATopologyFromAFile) {
  const TemporaryFolder folder = TemporaryFolder::make().value();
  const std::string file = folder.path + "/machine.xml";
  const wire::NodeDescription real = describe_this_machine({Mode::kSystemCluster});
  ASSERT_TRUE(write_file(file, real.topology()));
  EXPECT_TRUE(real.takes_claims());
  EXPECT_FALSE(
      describe_this_machine({Mode::kSystemCluster}, {.topology_file = file}).takes_claims());
  remove_tree(folder.path);
}

class HostedNode : public testing::Test, private LocalClients {
 protected:
  void start(Dialer* dialer) {
    ASSERT_TRUE(host_.start({.deployment = {Mode::kJobDaemons, true},
                             .name = "n1",
                             .hardware = {.finds_gpus = false},
                             .dialer = dialer}));
    host_.serve(*this);
    host_.link_opened("10.0.0.254:1");
  }

  void welcome() {
    wire::ToNode message;
    message.mutable_welcome()->set_address("10.0.0.1:7");
    message.mutable_welcome()->set_silence_limit_ns(30 * kSecond);
    host_.receive(std::move(message));
  }

  // Routes a packet to the launcher of job 5, which is at this address.
  void route_to_launcher(const std::string& address) {
    wire::Routes routes;
    routes.set_secret("secret");
    if (!address.empty()) (*routes.mutable_addresses())[Endpoint::launcher().to_wire()] = address;
    host_.route(JobId(5), 0, routes, PacketView(Endpoint::launcher(), {}, "output"));
  }

  std::vector<std::string> heard_;
  Loop loop_;
  FakeDialer dialer_;
  NodeHost host_{loop_, {.send = [](const wire::FromNode& /*message*/) {}}, {.on_welcome = [this] {
                   heard_.emplace_back("welcome");
                 }}};

 private:
  void controller_found() override { heard_.emplace_back("found"); }
  void controller_lost(const std::string& why) override { heard_.push_back("lost: " + why); }
  void handle_reply(wire::ClientReply reply) override {
    heard_.push_back(fmt::format("reply to {}", reply.client()));
  }
  void deliver(JobId job, std::string_view secret, PacketView packet) override {
    heard_.push_back(fmt::format("{} {} {}", job.value, secret, packet.payload()));
  }
};

TEST_F(HostedNode, IsRegisteredFromTheWelcomeUntilTheLinkCloses) {
  start(&dialer_);
  EXPECT_FALSE(host_.is_registered());
  welcome();
  EXPECT_TRUE(host_.is_registered());
  host_.link_closed("reset");
  EXPECT_FALSE(host_.is_registered());
  EXPECT_THAT(heard_, ElementsAre("found", "welcome", "lost: reset"));
}

TEST_F(HostedNode, PassesRepliesToItsClients) {
  start(&dialer_);
  wire::ToNode message;
  message.mutable_client_reply()->set_client(3);
  host_.receive(std::move(message));
  EXPECT_THAT(heard_, ElementsAre("reply to 3"));
}

TEST_F(HostedNode, DeliversAPacketForItsOwnAddressWithoutTheNetwork) {
  start(&dialer_);
  welcome();
  route_to_launcher("10.0.0.1:7");
  EXPECT_EQ(heard_.back(), "5 secret output");
  EXPECT_TRUE(dialer_.calls.empty());
}

TEST_F(HostedNode, CallsANodeOnTheControllersHostAtTheControllersAddress) {
  start(&dialer_);
  welcome();
  route_to_launcher("127.0.0.1:9");
  ASSERT_EQ(dialer_.calls.size(), 1);
  EXPECT_EQ(dialer_.calls[0].address, "10.0.0.254:9");
  EXPECT_EQ(dialer_.calls[0].sent<wire::PeerPacket>().at(0).job(), 5);
}

TEST_F(HostedNode, DeliversAPacketFromAnotherNode) {
  start(&dialer_);
  welcome();
  route_to_launcher("10.0.0.2:7");
  FakeCall& incoming = dialer_.calls.emplace_back();
  host_.accept_peer(incoming.open());
  incoming.deliver(dialer_.calls[0].sent<wire::PeerPacket>().at(0));
  EXPECT_EQ(heard_.back(), "5 secret output");
}

TEST_F(HostedNode, DropsAPacketThatHasNoRoute) {
  start(&dialer_);
  route_to_launcher("");
  EXPECT_TRUE(heard_.empty());
  EXPECT_TRUE(dialer_.calls.empty());
}

TEST_F(HostedNode, NeedsNoRouteWhenItIsTheOnlyNode) {
  start(nullptr);
  route_to_launcher("");
  EXPECT_THAT(heard_, ElementsAre("5 secret output"));
}

}  // namespace
}  // namespace rankd
