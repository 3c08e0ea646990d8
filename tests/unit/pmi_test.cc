#include <csignal>

#include "lib/shepherd/pmi/pmi_stream.h"
#include "tests/unit/wireup_fixture.h"

namespace rankd {
namespace {

// Four ranks on two nodes.
class Pmi1 : public testing::Test {
 protected:
  Pmi1() {
    for (uint32_t rank = 0; rank < replies_.size(); ++rank) {
      WireupEngine& engine = job[rank / WiredJob::kRanksPerNode].engine;
      put_pmi_job_pairs(engine);
      sessions[rank].emplace(engine, attributes_[rank / WiredJob::kRanksPerNode], Rank(rank),
                             [this, rank](const std::string& line) { replies_[rank] += line; });
    }
  }

  // Gives the rank's replies since the last call.
  std::string say(uint32_t rank, std::string_view bytes = "") {
    EXPECT_TRUE(sessions[rank]->feed(bytes, 0));
    job.deliver();
    return std::exchange(replies_[rank], {});
  }

  WiredJob job{2};
  std::array<std::optional<PmiStream>, 4> sessions;

 private:
  std::array<NodeAttributes, 2> attributes_;
  std::array<std::string, 4> replies_;
};

TEST_F(Pmi1, ARequestMayComeInPieces) {
  EXPECT_EQ(say(0, "cmd=init pmi_ver"), "");
  EXPECT_EQ(say(0, "sion=1\ncmd=get_appnum\n"),
            "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\ncmd=appnum appnum=0\n");
  EXPECT_EQ(job[0].engine.phases().of(Rank(0)), v1::PHASE_CONNECTED);
}

TEST(SharedPmiPort, AClientMustFirstNameALocalRank) {
  WiredJob job(2);
  NodeAttributes attributes;
  std::string replies;
  const auto connect = [&] {
    return PmiStream(job[1].engine, attributes, std::nullopt,
                     [&](const std::string& line) { replies += line; });
  };
  for (const char* greeting : {"cmd=abort\n", "cmd=initack\n", "cmd=initack pmiid=0\n"})
    EXPECT_FALSE(connect().feed(greeting, 0)) << greeting;
  PmiStream stream = connect();
  ASSERT_TRUE(stream.feed("cmd=initack pmiid=3\n", 0));
  EXPECT_EQ(stream.rank(), Rank(3));
  EXPECT_EQ(replies, "cmd=initack\ncmd=set size=4\ncmd=set rank=3\ncmd=set debug=0\n");
}

TEST(HeldPmi, InitIsAnsweredOnceTheJobIsSentSigcont) {
  WiredJob job(1);
  wire::Launch launch = WiredJob::make_launch(0, 1, "held");
  launch.mutable_spec()->set_hold(v1::HOLD_IN_INIT);
  WiredJob::Node node(job, launch);
  NodeAttributes attributes;
  std::string replies;
  PmiStream session(node.engine, attributes, Rank(0),
                    [&](const std::string& line) { replies += line; });
  ASSERT_TRUE(session.feed("cmd=init pmi_version=2\n", 0));
  wire::Order order;
  order.set_signal(SIGUSR1);
  node.engine.handle_order(order);
  EXPECT_EQ(replies, "");
  order.set_signal(SIGCONT);
  node.engine.handle_order(order);
  node.engine.handle_order(order);
  EXPECT_EQ(replies, "cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0\n");
}

TEST_F(Pmi1, TheMappingSaysWhichRanksShareANode) {
  EXPECT_EQ(say(3, "cmd=get key=PMI_process_mapping\n"),
            "cmd=get_result rc=0 msg=success value=(vector,(0,2,2))\n");
}

TEST_F(Pmi1, APairReachesOtherNodesOnceEveryRankHasEnteredTheBarrier) {
  say(0, "cmd=put key=k value=two words\n");
  EXPECT_TRUE(say(3, "cmd=get key=k\n").contains("key_not_found"));
  for (const uint32_t rank : {0, 1, 2}) EXPECT_EQ(say(rank, "cmd=barrier_in\n"), "");
  EXPECT_EQ(say(3, "cmd=barrier_in\n"), "cmd=barrier_out\n");
  EXPECT_EQ(say(0), "cmd=barrier_out\n");
  EXPECT_EQ(say(3, "cmd=get key=k\n"), "cmd=get_result rc=0 msg=success value=two words\n");
}

TEST_F(Pmi1, ADeathFailsOpenAndLaterBarriers) {
  for (const uint32_t rank : {0, 1, 2}) say(rank, "cmd=barrier_in\n");
  sessions[1].reset();
  job.announce_deaths("1");
  EXPECT_TRUE(say(0).starts_with("cmd=barrier_out rc=-1"));
  EXPECT_TRUE(say(2).starts_with("cmd=barrier_out rc=-1"));
  EXPECT_TRUE(say(3, "cmd=barrier_in\n").starts_with("cmd=barrier_out rc=-1"));
}

TEST_F(Pmi1, AnAbortKeepsItsCodeAndMessage) {
  EXPECT_EQ(say(1, "cmd=abort exitcode=7 message=out of luck\n"), "");
  EXPECT_EQ(job[0].told, "1 aborted with 7: out of luck;");
}

TEST_F(Pmi1, AnEndlessRequestEndsTheSession) {
  EXPECT_FALSE(sessions[0]->feed(std::string(600'000, 'x'), 0));
}

TEST_F(Pmi1, AGroupBarrierNeedsOnlyItsMembersAndKeepsThePairsForTheOthers) {
  say(0, "cmd=put key=k value=v\n");
  EXPECT_EQ(say(0, "cmd=barrier_in group=1,0:7\n"), "");
  EXPECT_EQ(say(1, "cmd=barrier_in group=0,1:7\n"), "cmd=barrier_out tag=7 rc=0\n");
  EXPECT_TRUE(say(3, "cmd=get key=k\n").contains("key_not_found"));
  for (const uint32_t rank : {0, 1, 2, 3}) say(rank, "cmd=barrier_in group=WORLD:0\n");
  EXPECT_EQ(say(3, "cmd=get key=k\n"), "cmd=get_result rc=0 msg=success value=v\n");
  EXPECT_FALSE(sessions[2]->feed("cmd=barrier_in group=0,1:7\n", 0));
}

TEST_F(Pmi1, ASpawnOfTwoProgramsIsOneRequest) {
  say(0,
      "mcmd=spawn\nnprocs=2\nexecname=a\ntotspawns=2\narg1=x "
      "y\npreput_key_0=PORT\npreput_val_0=p=1\nendcmd\n");
  EXPECT_TRUE(job[0].sent.empty());
  say(0, "mcmd=spawn\nnprocs=1\nexecname=b\ntotspawns=2\ninfo_key_0=host\ninfo_val_0=n2\nendcmd\n");
  const wire::RankRequest::Spawn spawn = job[0].sent.at(0).spawn();
  ASSERT_EQ(spawn.apps_size(), 2);
  EXPECT_EQ(spawn.apps(0).argv(1), "x y");
  EXPECT_EQ(spawn.apps(0).placement().size(), 2U);
  EXPECT_EQ(spawn.apps(1).placement().hosts(0).name(), "n2");
  EXPECT_EQ(spawn.pairs().at("PORT"), "p=1");
  wire::Answer refusal;
  refusal.mutable_refusal()->set_message("no room");
  job[0].answer(refusal);
  EXPECT_EQ(say(0), "cmd=spawn_result rc=-1 msg=no_room\n");
}

TEST_F(Pmi1, ADirectiveThatCannotBeMetFailsTheSpawnByName) {
  EXPECT_TRUE(
      say(0, "mcmd=spawn\nnprocs=1\nexecname=a\ninfo_key_0=bind_to\ninfo_val_0=moon\nendcmd\n")
          .contains("rc=-1"));
  EXPECT_TRUE(job[0].told.starts_with("rankd: cannot spawn: bind_to: "));
}

class Pmi2 : public Pmi1 {
 protected:
  Pmi2() {
    for (const uint32_t rank : {0, 1, 2, 3}) say(rank, "cmd=init pmi_version=2 pmi_subversion=0\n");
  }

  // Gives the reply without its length, which it checks.
  std::string ask(uint32_t rank, std::string_view message = "") {
    const std::string reply =
        say(rank, message.empty() ? "" : fmt::format("{:6}{}", message.size(), message));
    if (reply.empty()) return "";
    EXPECT_EQ(std::stoul(reply), reply.size() - kPmi2HeaderBytes);
    return reply.substr(kPmi2HeaderBytes);
  }
};

TEST_F(Pmi2, ASemicolonSurvivesTheWayToAnotherNode) {
  EXPECT_EQ(ask(0, "cmd=kvs-put;key=k;value=a;;b;;;"), "cmd=kvs-put-response;rc=0;");
  for (const uint32_t rank : {0, 1, 2}) EXPECT_EQ(ask(rank, "cmd=kvs-fence;"), "");
  EXPECT_EQ(ask(3, "cmd=kvs-fence;thrid=9;"), "cmd=kvs-fence-response;thrid=9;rc=0;");
  EXPECT_EQ(job[1].engine.store().get("k"), "a;b;");
  EXPECT_EQ(ask(3, "cmd=kvs-get;jobid=;srcid=-1;key=k;"),
            "cmd=kvs-get-response;found=TRUE;value=a;;b;;;rc=0;");
}

TEST_F(Pmi2, ANodeAttributeCanBeAwaitedAndStaysOnItsNode) {
  EXPECT_EQ(ask(1, "cmd=info-getnodeattr;key=k;wait=TRUE;"), "");
  ask(0, "cmd=info-putnodeattr;key=k;value=v;");
  EXPECT_EQ(ask(1), "cmd=info-getnodeattr-response;found=TRUE;value=v;rc=0;");
  EXPECT_EQ(ask(2, "cmd=info-getnodeattr;key=k;wait=FALSE;"),
            "cmd=info-getnodeattr-response;found=FALSE;rc=0;");
}

TEST_F(Pmi2, AMalformedOrOversizedRequestIsNamedAtOnce) {
  EXPECT_EQ(sessions[0]->feed("999999", 0).error().message,
            "malformed PMI-2 request: it has over 524288 bytes");
  EXPECT_TRUE(sessions[1]->feed("cmd=kvs", 0).error().message.ends_with("is not a length"));
  EXPECT_TRUE(sessions[2]->feed("5     cmd=x", 0).error().message.ends_with("has no end"));
}

}  // namespace
}  // namespace rankd
