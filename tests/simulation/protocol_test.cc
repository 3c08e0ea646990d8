// Which peers the controller and a node accept, and what the table of requests means to callers.
#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include "lib/controller/logic/controller.h"
#include "lib/model/job/peer_versions.h"
#include "lib/model/job/pings.h"
#include "lib/model/job/request_properties.h"
#include "tests/benchmarks/simulated_node.h"

namespace rankd {
namespace {

using testing::HasSubstr;

template <typename Message>
Message from_text(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

// A controller with one node, whose messages the test writes.
class Protocol : public testing::Test {
 protected:
  static constexpr LinkId kLink{1};

  // Both give the controller's messages and the events that it would store, as text.
  std::string join(uint32_t revision, bool takes_batches = true) {
    controller_->link_opened(
        kLink, {.name = "n1", .topology = Topology::from_description("core:2 pu:1").value()});
    return send(fmt::format(
        "hello {{ version: 1 takes_batches: {} node {{ name: 'n1' cpus: '0-1' revision: {} }} }}",
        takes_batches, revision));
  }
  std::string send(const std::string& text) {
    auto message = from_text<wire::FromNode>(text);
    controller_->receive(kLink, message);
    return drain();
  }
  std::string submit(const std::string& spec) {
    return send(
        "client_request { client: 1 request { submit_job { spec { apps { argv: 'a' placement { "
        "size: 1 } } " +
        spec + " } } } }");
  }
  std::string run(const std::string& spec) {
    return send(
        "client_request { client: 1 request { run { submit { spec { apps { argv: 'a' placement { "
        "size: 1 } } " +
        spec + " } } } } }");
  }
  std::string drain() {
    const Actions actions = controller_->drain_actions();
    std::string text;
    for (const auto& [link, message] : actions.urgent) text += message.ShortDebugString();
    for (const auto& [link, message] : actions.messages) text += message.ShortDebugString();
    for (const PackedEvent& event : actions.changes.events)
      text += event.unpack().ShortDebugString();
    return text;
  }

  std::unique_ptr<Controller> controller_ =
      Controller::create(
          {.owner = 0, .clock = [] { return kSecond; }, .make_secret = [] { return "s"; }}, {},
          nullptr)
          .value();
};

TEST_F(Protocol, ANodeOlderThanTheOldestSupportedBuildIsRefusedByName) {
  const auto is_refusal =
      testing::AllOf(HasSubstr("refusal"), HasSubstr("the rankd of n1 is older than release 0.1.0"),
                     testing::Not(HasSubstr("welcome")));
  EXPECT_THAT(join(0), is_refusal);
  EXPECT_THAT(join(1, false), is_refusal);
}

TEST_F(Protocol, ANodeOfTheOldestSupportedBuildRunsAllButWhatItWouldIgnore) {
  EXPECT_THAT(join(1), HasSubstr("welcome"));
  EXPECT_THAT(run("preload {} task {}"), HasSubstr("launch"));
  for (const char* spec : {"preload { returns_results: true }",
                           "preload { holds_only: true } placement { if_busy: IF_BUSY_SHARE }"}) {
    EXPECT_THAT(run(spec), HasSubstr("the rankd of n1 is too old for this"));
  }
}

TEST_F(Protocol, AJobThatOnlyHoldsFilesMayNotHoldCores) {
  join(kProtocolRevision);
  EXPECT_THAT(run("preload { holds_only: true }"), HasSubstr("must have IF_BUSY_SHARE"));
}

TEST_F(Protocol, AShepherdThatDoesNotRepeatItsRequestsEndsItsJobByName) {
  join(1);
  submit("");
  EXPECT_THAT(send("rank_request { job: 1 rank_request { serial: 1 repeatable: true survey {} } }"),
              HasSubstr("answer { serial: 1 name_spaces"));
  EXPECT_THAT(send("rank_request { job: 1 rank_request { serial: 2 survey {} } }"),
              HasSubstr("shepherd is older than release 0.1.0"));
}

TEST_F(Protocol, AReadOnlyCallerIsRefusedAllButTheListings) {
  const google::protobuf::Descriptor& kinds = *wire::Request::descriptor();
  std::vector<std::string> served;
  for (int index = 0; index < kinds.field_count(); ++index) {
    const google::protobuf::FieldDescriptor& field = *kinds.field(index);
    const char* value = field.type() == field.TYPE_BOOL ? ": true" : ": ''";
    const std::string name(field.name());
    controller_->request(
        1, {.resource_manager = true, .read_only = true},
        from_text<wire::Request>(name + (field.message_type() != nullptr ? " {}" : value)));
    if (!drain().contains("a read-only certificate")) served.push_back(name);
  }
  EXPECT_THAT(served,
              testing::UnorderedElementsAre("get_job", "list_ranks", "list_jobs", "list_nodes",
                                            "list_allocations", "list_usage"));
}

TEST(RequestProperties, OnlyRepliesToIrrevocableRequestsWaitOutAFailedCommit) {
  for (const char* reply : {"cancel_job {}", "revoked: 1", "exec {}", "renew_allocation {}"})
    EXPECT_TRUE(confirms_an_effect(from_text<wire::Reply>(reply))) << reply;
  for (const char* reply : {"submit_job {}", "attached {}", "events {}", "refusal {}", ""})
    EXPECT_FALSE(confirms_an_effect(from_text<wire::Reply>(reply))) << reply;
}

TEST(RequestProperties, AWatchLastsOnlyIfItFollowsTheJob) {
  using enum RequestProperties::Handling;
  EXPECT_EQ(properties_of(from_text<wire::Request>("watch_job {}")).handling, kLasting);
  EXPECT_EQ(properties_of(from_text<wire::Request>("watch_job { no_follow: true }")).handling,
            kOrdinary);
}

TEST(PeerVersions, ARunningShepherdFromBeforeTheOldestSupportedBuildFailsItsJob) {
  const auto reports_of = [](const std::string& text) {
    std::string sent;
    SimulatedNode node({}, {.clock = [] { return kSecond; },
                            .send =
                                [&](const wire::FromNode& message) {
                                  sent += message.report().report().failure();
                                }});
    const auto launch = from_text<wire::Launch>(text);
    node.agent().adopt(launch).value();
    node.agent().refuse_shepherd_if_too_old(launch);
    node.agent().receive(from_text<wire::ToNode>("welcome { silence_limit_ns: 1000 }"));
    return sent;
  };
  EXPECT_THAT(reports_of("job: 1"), HasSubstr("the job's shepherd is older than release 0.1.0"));
  EXPECT_EQ(reports_of("job: 1 spec { ending {} }"), "");
}

TEST(PeerVersions, RankrunRefusesAControllerThatIsTooOldForItOrForTheJob) {
  const auto preloading = from_text<v1::JobSpec>("preload { returns_results: true }");
  const auto oldest = from_text<wire::Attached>("revision: 1");
  EXPECT_THAT(check_controller_version({}, {}).error().message,
              HasSubstr("rankctld is older than"));
  EXPECT_TRUE(check_controller_version(oldest, {}));
  EXPECT_THAT(check_controller_version(oldest, preloading).error().message,
              HasSubstr("too old for this"));
}

TEST(Pings, AReceiptKeepsItsUserAndIsNoTime) {
  for (const uint32_t uid : {0U, 1000U, UINT32_MAX})
    EXPECT_EQ(read_receipt(make_receipt_request(uid)), uid);
  EXPECT_EQ(read_receipt(from_text<wire::Ping>("node_ns: 0")), std::nullopt);
}

}  // namespace
}  // namespace rankd
