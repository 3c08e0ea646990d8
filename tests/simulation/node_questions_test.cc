#include "lib/controller/logic/node_questions.h"

#include <gtest/gtest.h>

#include "lib/controller/logic/node_table.h"

namespace rankd {
namespace {

class NodeQuestionsTest : public testing::Test {
 protected:
  using Ticket = NodeQuestions::Ticket;
  using Losses = std::map<Ticket, NodeQuestions::Loss>;
  static constexpr JobId kJob{1};

  Ticket ask(NodeQuestions::Respondent respondent) {
    return questions_.open<wire::Sample>(
        respondent, [this](Ticket /*ticket*/, wire::Sample& /*sample*/) { ++answers_; },
        [this](Ticket ticket, NodeQuestions::Loss loss) { losses_[ticket] = loss; });
  }

  template <typename Answer = wire::Sample>
  bool is_heard(Ticket ticket, NodeQuestions::Respondent sender) {
    Answer answer;
    questions_.deliver(ticket, sender, answer);
    return std::exchange(answers_, 0) > 0;
  }

  NodeQuestions questions_{1000};
  Node n1_;
  Node n2_;
  int answers_ = 0;
  Losses losses_;
};

TEST_F(NodeQuestionsTest, OnlyTheRespondentsAnswersOfTheRightTypeAreHeard) {
  const Ticket ticket = ask({kJob, &n1_});
  EXPECT_FALSE(is_heard(ticket, {kJob, &n2_}));
  EXPECT_FALSE(is_heard(ticket, {JobId(2), &n1_}));
  EXPECT_FALSE(is_heard(ticket, {.node = &n1_}));
  EXPECT_FALSE(is_heard(ticket + 1, {kJob, &n1_}));
  EXPECT_FALSE(is_heard<wire::ExecReply>(ticket, {kJob, &n1_}));
  EXPECT_TRUE(is_heard(ticket, {kJob, &n1_}));
  EXPECT_TRUE(is_heard(ticket, {kJob, &n1_}));
  questions_.close(ticket);
  EXPECT_FALSE(is_heard(ticket, {kJob, &n1_}));
  questions_.node_gone(n1_);
  EXPECT_TRUE(losses_.empty());
}

TEST_F(NodeQuestionsTest, AQuestionToAWholeJobLastsUntilTheJobEnds) {
  const Ticket ticket = ask({kJob});
  questions_.node_gone(n1_);
  questions_.job_done({kJob, &n1_});
  EXPECT_TRUE(is_heard(ticket, {kJob, &n2_}));
  EXPECT_FALSE(is_heard(ticket, {JobId(2), &n2_}));
  questions_.job_done({kJob});
  EXPECT_EQ(losses_, (Losses{{ticket, NodeQuestions::Loss::kJobDone}}));
}

TEST_F(NodeQuestionsTest, EachQuestionIsLostOnceAndWithItsCause) {
  const Ticket to_shepherd = ask({kJob, &n1_});
  const Ticket to_daemon = ask({.node = &n1_});
  const Ticket to_other_node = ask({kJob, &n2_});
  questions_.job_done({kJob, &n1_});
  questions_.node_gone(n1_);
  EXPECT_EQ(losses_, (Losses{{to_shepherd, NodeQuestions::Loss::kJobDone},
                             {to_daemon, NodeQuestions::Loss::kNodeOutOfContact}}));
  EXPECT_FALSE(is_heard(to_daemon, {.node = &n1_}));
  EXPECT_TRUE(is_heard(to_other_node, {kJob, &n2_}));
}

TEST_F(NodeQuestionsTest, AHandlerMayCloseAQuestionThatIsBeingLost) {
  Ticket second = 0;
  questions_.open<wire::Reply>(
      {.node = &n1_}, nullptr,
      [&](Ticket /*ticket*/, NodeQuestions::Loss /*loss*/) { questions_.close(second); });
  second = ask({.node = &n1_});
  questions_.node_gone(n1_);
  EXPECT_TRUE(losses_.empty());
}

}  // namespace
}  // namespace rankd
