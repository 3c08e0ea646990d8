#include <gmock/gmock.h>

#include <array>

#include "lib/model/job/refusal.h"
#include "lib/shepherd/wireup/spawn_request.h"
#include "tests/unit/wireup_fixture.h"

namespace rankd {
namespace {

using testing::ElementsAre;
using Gathered = WireupEngine::Gathered;

// Keeps the result of a call, which must come only once.
template <typename T = void>
struct Completion {
  WireupEngine::Done<T> done() {
    return [this](Result<T> given) { EXPECT_FALSE(std::exchange(result, std::move(given))); };
  }
  bool failed_as(ErrorKind kind) const {
    return result && !*result && result->error().kind == kind;
  }

  std::optional<Result<T>> result;
};

ProcessSet own_ranks(std::string_view list) {
  return {{WiredJob::kNamespace, RankSet::parse(list).value()}};
}

wire::Process own_process(uint32_t rank) {
  wire::Process process;
  process.set_name_space(WiredJob::kNamespace);
  process.set_rank(rank);
  return process;
}

wire::Answer description_of(const std::string& name_space) {
  wire::Answer answer;
  answer.add_jobs(WiredJob::make_launch(0, 1, name_space).SerializeAsString());
  return answer;
}

TEST(WireupEngine, FollowsEachRankThroughItsPhases) {
  WiredJob job(2);
  WireupEngine& engine = job[0].engine;
  engine.connected(Rank(1));
  Completion<Gathered> first;
  engine.collective("fence", own_ranks("1-2"), "a", first.done());
  EXPECT_EQ(engine.phases().of(Rank(0)), v1::PHASE_UNCONNECTED);
  EXPECT_EQ(engine.phases().describe().phases(v1::PHASE_IN_FENCE), "1");

  Completion<Gathered> second;
  job[1].engine.collective("fence", own_ranks("1-2"), "b", second.done());
  job.deliver();
  EXPECT_EQ(first.result.value()->data, "ab");
  EXPECT_EQ(engine.phases().of(Rank(1)), v1::PHASE_CONNECTED);
  engine.connected(Rank(0));
  engine.finalized(Rank(1));
  EXPECT_EQ(engine.phases().of(Rank(1)), v1::PHASE_FINALIZED);
  EXPECT_EQ(job[0].first_connections, 1);
  EXPECT_TRUE(job[0].sent.empty());
}

TEST(WireupEngine, ADeathFailsOnlyTheCollectivesThatNeedTheDeadRank) {
  WiredJob job(2);
  std::vector<std::string> announced;
  job[0].engine.attach(
      {.on_deaths = [&](const RankSet& dead) { announced.push_back(dead.to_string()); }});
  Completion<Gathered> whole;
  Completion<Gathered> survivors;
  job[0].engine.collective("fence", {{WiredJob::kNamespace, std::nullopt}}, "", whole.done());
  job[0].engine.collective("fence", own_ranks("0-2"), "", survivors.done());
  job.announce_deaths("3");
  job.announce_deaths("3");
  EXPECT_TRUE(whole.failed_as(ErrorKind::kRankDied));
  EXPECT_THAT(announced, ElementsAre("3"));

  job[1].engine.collective("fence", own_ranks("0-2"), "", [](const auto& /*all*/) {});
  job.deliver();
  EXPECT_TRUE(survivors.result.value());
  Completion<Gathered> later;
  job[0].engine.collective("fence", own_ranks("0,3"), "", later.done());
  EXPECT_TRUE(later.failed_as(ErrorKind::kRankDied));
}

TEST(WireupEngine, ACollectiveWithAnotherJobGoesToTheControllerAndIntroducesThatJobOnce) {
  WiredJob job(1);
  std::string order;
  job[0].engine.attach(
      {.on_other_job = [&](const JobMap& map) { order += map.launch.name_space(); }});
  for (int round = 0; round < 2; ++round) {
    job[0].engine.collective("connect", {{WiredJob::kNamespace, {}}, {"theirs", {}}}, "",
                             [&](const Result<Gathered>& /*all*/) { order += ",done"; });
    EXPECT_EQ(job[0].sent.back().collective().members_size(), 2);
    job[0].answer(description_of("theirs"));
  }
  EXPECT_EQ(order, "theirs,done,done");
}

TEST(WireupEngine, ASpawnCompletesBeforeItsJobIsIntroduced) {
  WiredJob job(1);
  std::string order;
  job[0].engine.attach({.on_other_job = [&](const JobMap& /*map*/) { order += " introduced"; }});
  job[0].engine.spawn(Rank(1), {}, [&](const Result<std::string>& child) { order += *child; });
  EXPECT_EQ(job[0].sent.back().rank(), 1);
  job[0].answer(description_of("child"));
  EXPECT_EQ(order, "child introduced");
}

TEST(WireupEngine, ARefusedSpawnIsExplainedToTheRank) {
  WiredJob job(1);
  Completion<std::string> spawn;
  job[0].engine.spawn(Rank(0), {}, spawn.done());
  wire::Answer answer;
  *answer.mutable_refusal() = make_refusal({ErrorKind::kNotFound, "no n9"}).refusal();
  job[0].answer(answer);
  EXPECT_TRUE(spawn.failed_as(ErrorKind::kNotFound));
  EXPECT_EQ(job[0].told, "rankd: cannot spawn: no n9\n");
}

TEST(WireupEngine, ARequestIsRepeatedWithItsSerialUntilTheControllerAnswers) {
  WiredJob job(1);
  Completion<> published;
  job[0].engine.publish(Rank(0), {}, published.done());
  job[0].engine.controller_lost();
  job.run_for(kSecond);
  ASSERT_EQ(job[0].sent.size(), 2);
  EXPECT_EQ(job[0].sent[0].serial(), job[0].sent[1].serial());
  job[0].answer({});
  job[0].answer({});
  EXPECT_TRUE(published.result.value());
}

TEST(WireupEngine, ALongOutageFailsOpenRequestsAndAJobThatWasSpawning) {
  for (const bool spawns : {false, true}) {
    WiredJob job(1);
    Completion<> published;
    job[0].engine.publish(Rank(0), {}, published.done());
    if (spawns) job[0].engine.spawn(Rank(0), {}, [](const auto& /*child*/) {});
    for (int64_t time_ns = 0; time_ns <= PendingRequests::kOutageLimit; time_ns += kSecond) {
      EXPECT_FALSE(published.result);
      job[0].engine.controller_lost();
      job.run_for(kSecond);
    }
    EXPECT_TRUE(published.failed_as(ErrorKind::kUnavailable));
    EXPECT_EQ(job[0].told.contains("the job fails"), spawns);
  }
}

TEST(WireupEngine, ARequestPastTheLimitFailsAtOnce) {
  WiredJob job(1);
  wire::RankRequest::Publish names;
  names.add_names()->set_value(std::string(PendingRequests::kLongestRequest, 'x'));
  Completion<> published;
  job[0].engine.publish(Rank(0), names, published.done());
  EXPECT_TRUE(published.failed_as(ErrorKind::kBusy));
  EXPECT_TRUE(job[0].sent.empty());
}

TEST(WireupEngine, AFetchWaitsWhileItsRankRunsAndFailsSoonAfterItEndsWithoutData) {
  WiredJob job(2);
  std::map<Rank, Exchange::FetchDone> held;
  job[1].engine.attach(
      {.read_data = [&](Rank rank, Exchange::FetchDone done) { held[rank] = std::move(done); }});
  Completion<WireupEngine::Fetched> late;
  Completion<WireupEngine::Fetched> never;
  job[0].engine.fetch(own_process(2), late.done());
  job[0].engine.fetch(own_process(3), never.done());
  job.run_for(2 * ServedFetches::kWaitAfterEnd);
  EXPECT_FALSE(late.result || never.result);

  held.at(Rank(2))(0, "data");
  job[1].engine.rank_ended(Rank(3));
  job.run_for(ServedFetches::kWaitAfterEnd + kSecond);
  EXPECT_EQ(late.result.value()->data, "data");
  EXPECT_EQ(never.result.value()->status, kFetchUnreachable);
  held.at(Rank(3))(0, "too late");
  job.deliver();
}

TEST(WireupEngine, AFetchWaitsForItsKeyUntilTheRankFinishesOrTheTimeIsUp) {
  WiredJob job(2);
  std::string committed = std::string("early") + '\0';
  job[1].engine.attach(
      {.read_data = [&](Rank /*rank*/, const Exchange::FetchDone& done) { done(0, committed); }});
  const auto ask = [&](const char* key, uint32_t timeout_s,
                       Completion<WireupEngine::Fetched>& into) {
    wire::AwaitedKey awaited;
    awaited.set_key(key);
    awaited.set_timeout_s(timeout_s);
    job[0].engine.fetch(own_process(2), into.done(), awaited);
  };
  Completion<WireupEngine::Fetched> late;
  Completion<WireupEngine::Fetched> limited;
  Completion<WireupEngine::Fetched> never;
  ask("late", 0, late);
  ask("other", 2, limited);
  ask("other", 0, never);
  job.run_for(kSecond);
  EXPECT_FALSE(late.result || limited.result);
  committed += std::string("late") + '\0';
  job.run_for(2 * kSecond);
  EXPECT_EQ(late.result.value()->data, committed);
  EXPECT_EQ(limited.result.value()->status, kFetchTimedOut);
  EXPECT_FALSE(never.result);
  job[1].engine.finalized(Rank(2));
  job.run_for(kSecond);
  EXPECT_EQ(never.result.value()->data, committed);
}

TEST(WireupEngine, AFenceThatTimedOutCanBeEnteredAgain) {
  WiredJob job(2);
  Completion<Gathered> first;
  job[0].engine.collective("fence", own_ranks("1-2"), "a", first.done(), 1);
  job.run_for(2 * kSecond);
  EXPECT_TRUE(first.failed_as(ErrorKind::kTimedOut));
  for (int round = 0; round < 2; ++round) {
    std::array<Completion<Gathered>, 2> next;
    job[0].engine.collective("fence", own_ranks("1-2"), "a", next[0].done());
    job[1].engine.collective("fence", own_ranks("1-2"), "b", next[1].done());
    job.deliver();
    for (const auto& one : next) EXPECT_EQ(one.result.value()->data, "ab");
  }
}

TEST(WireupEngine, ARelayedSignalReachesOnlyItsLocalTargets) {
  WiredJob job(2);
  wire::Order order;
  order.mutable_relayed()->mutable_signal()->set_signal(10);
  order.mutable_relayed()->mutable_signal()->add_targets()->set_ranks("1-2");
  job[1].engine.handle_order(order);
  EXPECT_EQ(job[1].told, "signal 10 to 2;");
}

TEST(SoftSpawn, TakesTheLargestSizeThatIsAllowed) {
  const auto size_for = [](const char* soft) {
    v1::App app;
    app.add_argv("app");
    return apply_spawn_directives(10, {.soft = soft}, app) ? app.placement().size() : 0;
  };
  EXPECT_EQ(size_for("0:100"), 10);
  EXPECT_EQ(size_for("2, 4,16"), 4);
  EXPECT_EQ(size_for("1:100:4"), 9);
  EXPECT_EQ(size_for("20:2:-6"), 8);
  for (const char* refused : {"11:20", "0", "1:2:0", "1:2:3:4", "many"})
    EXPECT_EQ(size_for(refused), 0) << refused;
}

TEST(SpawnHosts, HostsWithoutACountShareTheRanks) {
  v1::App app;
  app.add_argv("app");
  ASSERT_TRUE(apply_spawn_directives(5, {.hosts = "n1, n2:1"}, app));
  EXPECT_EQ(app.placement().ShortDebugString(),
            R"(size: 5 hosts { name: "n1" slots: 3 } hosts { name: "n2" slots: 1 })");
}

}  // namespace
}  // namespace rankd
