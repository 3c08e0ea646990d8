// A job's layout and exit status, a node's clock, and the messages of protocol 1.
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/message_differencer.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "lib/base/core/text.h"
#include "lib/base/core/time.h"
#include "lib/base/os/files.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/job/job_record.h"
#include "lib/model/job/layout.h"
#include "lib/node/agent/clock_offset.h"
#include "rankd/wire/node.pb.h"

namespace rankd {
namespace {

using google::protobuf::TextFormat;

v1::Plan plan_for(const std::vector<uint32_t>& node_of) {
  v1::Plan plan;
  plan.add_app_sizes(node_of.size());
  plan.add_bindings();
  for (uint32_t rank = 0; const uint32_t node : node_of) {
    while (static_cast<uint32_t>(plan.nodes_size()) <= node) {
      const std::string host = fmt::format("n{}", plan.nodes_size() + 1);
      plan.add_nodes()->set_host(host);
    }
    plan.mutable_nodes(static_cast<int>(node))->add_ranks(rank++);
    plan.mutable_nodes(static_cast<int>(node))->add_bindings(0);
  }
  return plan;
}

TEST(Layout, GivesBackEachRanksNode) {
  std::mt19937 dice(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<uint32_t> node_of;
    for (size_t runs = 1 + dice() % 20, node = 0; runs > 0; --runs) {
      node = (dice() % 4 == 0 ? dice() : node + 1) % 3;
      node_of.insert(node_of.end(), dice() % 4 == 0 ? 1 : 2, node);
    }
    ASSERT_EQ(nodes_of_ranks(make_layout(plan_for(node_of))), node_of);
  }
}

TEST(Layout, OfARegularJobDoesNotGrowWithIt) {
  constexpr uint32_t kNodes = 1000;
  constexpr uint32_t kRanksEach = 16;
  for (const uint32_t run : {1U, 4U, kRanksEach}) {
    std::vector<uint32_t> node_of(size_t{kNodes} * kRanksEach);
    for (uint32_t rank = 0; uint32_t& node : node_of) node = rank++ / run % kNodes;
    const wire::Layout layout = make_layout(plan_for(node_of));
    EXPECT_EQ(layout.hosts(), "n[1-1000]");
    EXPECT_LT(layout.ByteSizeLong(), 64);
    EXPECT_EQ(nodes_of_ranks(layout), node_of);
  }
}

// A job of one rank for each of `ends`, which are RankEnds in text form. `other` is one more event.
// The result must not depend on the order in which the events come.
v1::JobResult result_of(const std::vector<std::string>& ends, const std::string& ending = "",
                        const std::string& other = "") {
  std::vector<std::string> events = {other};
  for (size_t rank = 0; rank < ends.size(); ++rank) {
    events.push_back(fmt::format("progress {{ ended {{ rank: {} {} }} }}", rank, ends[rank]));
  }
  std::ranges::sort(events);
  v1::JobSpec spec;
  EXPECT_TRUE(TextFormat::ParseFromString(ending, spec.mutable_ending()));
  std::optional<v1::JobResult> result;
  for (bool more = true; more; more = std::ranges::next_permutation(events).found) {
    JobRecord record = JobRecord::dry_run(spec, plan_for(std::vector<uint32_t>(ends.size())));
    for (const std::string& text : events) {
      v1::JobEvent event;
      EXPECT_TRUE(TextFormat::ParseFromString(text, &event)) << text;
      record.apply(event);
    }
    if (!result) result = aggregate(record);
    EXPECT_EQ(aggregate(record).SerializeAsString(), result->SerializeAsString());
  }
  return result.value_or(v1::JobResult());
}

std::string exited(int code, int time_ns = 1) {
  return fmt::format("outcome: OUTCOME_EXITED code: {} time_ns: {}", code, time_ns);
}
std::string killed(int signal, int time_ns) {
  return fmt::format("outcome: OUTCOME_SIGNALED signal: {} time_ns: {}", signal, time_ns);
}
constexpr const char* kStopped = "outcome: OUTCOME_STOPPED signal: 15";

TEST(ExitStatus, FollowsThePolicyWhenEveryRankEndsNormally) {
  const std::vector ends = {exited(0), exited(3, 9), exited(7), exited(2)};
  EXPECT_EQ(result_of(ends).exit_code(), 3);
  EXPECT_FALSE(result_of(ends).has_cause());
  EXPECT_EQ(result_of(ends, "exit_policy: EXIT_POLICY_HIGHEST_RANK").exit_code(), 2);
  EXPECT_EQ(result_of(ends, "exit_policy: EXIT_POLICY_MAX").exit_code(), 7);
  EXPECT_EQ(result_of(ends, "exit_policy: EXIT_POLICY_IGNORE").exit_code(), 0);
}

TEST(ExitStatus, ComesFromADeathAndNotFromOpenMpisAbortThatWasSeenBeforeIt) {
  const auto aborted = [](int code, int time_ns) {
    return fmt::format("outcome: OUTCOME_ABORTED code: {} time_ns: {}", code, time_ns);
  };
  EXPECT_EQ(result_of({aborted(14, 10), killed(9, 20), kStopped}).exit_code(), 137);
  EXPECT_EQ(result_of({aborted(14, 10), "outcome: OUTCOME_LOST time_ns: 20"}).cause().rank(), 1);
  EXPECT_EQ(result_of({aborted(14, 20), aborted(14, 10), kStopped}).cause().rank(), 1);
  EXPECT_EQ(result_of({aborted(7, 10), killed(9, 20)}).exit_code(), 7);
}

TEST(ExitStatus, ComesFromTheEarliestFailureWhateverThePolicy) {
  const v1::JobResult result = result_of({exited(3), killed(6, 20), killed(11, 10), kStopped},
                                         "exit_policy: EXIT_POLICY_IGNORE");
  EXPECT_EQ(result.exit_code(), 139);
  EXPECT_EQ(result.cause().rank(), 2);
  EXPECT_EQ(result_of({killed(6, 10), killed(11, 10)}).cause().rank(), 0);
  EXPECT_EQ(result_of({killed(6, 10), exited(3, 5)}, "kill_on_bad_exit: true").exit_code(), 3);
}

TEST(ExitStatus, OfAFailureIsZeroOnlyForAnAbortWithZero) {
  const std::map<std::string, int> codes = {
      {"outcome: OUTCOME_ABORTED code: 0", 0},     {"outcome: OUTCOME_ABORTED code: 256", 1},
      {"outcome: OUTCOME_ABORTED code: -1", 255},  {"outcome: OUTCOME_UNFINALIZED code: 0", 1},
      {"outcome: OUTCOME_UNFINALIZED code: 4", 4}, {"outcome: OUTCOME_NOT_STARTED code: 127", 127},
      {"outcome: OUTCOME_LOST", kExitRuntime}};
  for (const auto& [end, code] : codes) {
    EXPECT_EQ(result_of({kStopped, end}).exit_code(), code) << end;
  }
}

TEST(ExitStatus, CountsAnExitAsAMissedWireUpEvenIfTheWireUpBeginsLater) {
  const v1::JobResult result =
      result_of({kStopped, exited(0)}, "", "progress { wireup_began: true }");
  EXPECT_EQ(result.cause().end().outcome(), v1::OUTCOME_MISSED_WIREUP);
  EXPECT_EQ(result.exit_code(), 1);
}

TEST(ExitStatus, PrefersAnOrderToStopOnlyToLaterFailures) {
  const std::string timeout = "time_ns: 10 stopping { reason: STOP_REASON_TIMEOUT }";
  EXPECT_EQ(result_of({kStopped, killed(11, 20)}, "", timeout).exit_code(), kExitTimeout);
  EXPECT_EQ(result_of({kStopped, killed(11, 5)}, "", timeout).exit_code(), 139);
  EXPECT_EQ(
      result_of({kStopped}, "", "stopping { reason: STOP_REASON_CANCELLED signal: 2 }").exit_code(),
      130);
}

TEST(ExitStatus, ListsEachRankInOneRow) {
  std::string rows;
  const v1::JobResult result = result_of({exited(0), kStopped, exited(0), exited(1)});
  for (const v1::HistogramRow& row : result.histogram()) rows += row.ranks() + " ";
  EXPECT_EQ(rows, "0,2 1 3 ");
}

TEST(ClockOffset, TrustsTheQuickestPingUntilTheClocksMayHaveDrifted) {
  ClockOffset offset;
  const auto ping = [&](int64_t sent_ns, int64_t out_ns, int64_t back_ns, int64_t true_offset_ns) {
    offset.add_sample(sent_ns, sent_ns + out_ns + true_offset_ns, sent_ns + out_ns + back_ns);
    return offset.to_controller(0) - true_offset_ns;
  };
  EXPECT_EQ(ping(0, 9 * kMillisecond, kMillisecond, 3600 * kSecond), 4 * kMillisecond);
  EXPECT_EQ(ping(kSecond, 1000, 1000, 3600 * kSecond), 0);
  EXPECT_EQ(ping(2 * kSecond, 0, 80 * kMillisecond, 3600 * kSecond), 0);
  EXPECT_EQ(ping(1000 * kSecond, kMillisecond, kMillisecond, 3601 * kSecond), 0);
}

std::string from_hex(std::string_view hex) {
  std::string bytes;
  for (; !hex.empty(); hex.remove_prefix(2)) {
    bytes += static_cast<char>(std::stoi(std::string(hex.substr(0, 2)), nullptr, 16));
  }
  return bytes;
}

// Each paragraph of the fixture is a message's type, its meaning, and its bytes.
TEST(Protocol, ReadsTheMessagesOfVersion1AsTheyWereMeant) {
  const std::string fixture = read_file(RANKD_FIXTURES "/protocol-1.txt").value();
  std::vector<std::string_view> lines = split(fixture, '\n');
  std::erase_if(lines, [](std::string_view line) { return line.empty() || line[0] == '#'; });
  ASSERT_GT(lines.size(), 0);
  for (size_t at = 0; at < lines.size(); at += 3) {
    SCOPED_TRACE(lines.at(at + 1));
    const auto* type = wire::FromNode::descriptor()->file()->pool()->FindMessageTypeByName(
        std::string(lines.at(at)));
    ASSERT_NE(type, nullptr);
    const auto* blank = google::protobuf::MessageFactory::generated_factory()->GetPrototype(type);
    const std::unique_ptr<google::protobuf::Message> meant(blank->New());
    const std::unique_ptr<google::protobuf::Message> read(blank->New());
    ASSERT_TRUE(TextFormat::ParseFromString(std::string(lines.at(at + 1)), meant.get()));
    ASSERT_TRUE(read->ParseFromString(from_hex(lines.at(at + 2))));
    EXPECT_TRUE(google::protobuf::util::MessageDifferencer::Equals(*read, *meant))
        << read->ShortDebugString();
  }
}

}  // namespace
}  // namespace rankd
