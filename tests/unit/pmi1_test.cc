#include "lib/pmi/pmi1_session.h"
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
      sessions[rank].emplace(engine, Rank(rank),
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
  std::array<std::optional<Pmi1Session>, 4> sessions;

 private:
  std::array<std::string, 4> replies_;
};

TEST_F(Pmi1, ARequestMayComeInPieces) {
  EXPECT_EQ(say(0, "cmd=init pmi_ver"), "");
  EXPECT_EQ(say(0, "sion=1\ncmd=get_appnum\n"),
            "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\ncmd=appnum appnum=0\n");
  EXPECT_EQ(job[0].engine.phases().of(Rank(0)), v1::PHASE_CONNECTED);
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
  EXPECT_FALSE(sessions[0]->feed(std::string(100'000, 'x'), 0));
}

}  // namespace
}  // namespace rankd
