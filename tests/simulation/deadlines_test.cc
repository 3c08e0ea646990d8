#include "lib/controller/logic/deadlines.h"

#include <gtest/gtest.h>

namespace rankd {
namespace {

class DeadlinesTest : public testing::Test {
 protected:
  static constexpr DeadlineId kSilence{DeadlineId::Kind::kNodeSilence};
  static constexpr DeadlineId kFirstLease{DeadlineId::Kind::kLease, 1};
  static constexpr DeadlineId kSecondLease{DeadlineId::Kind::kLease, 2};

  std::vector<DeadlineId> due_at(int64_t time_ns) {
    now_ns_ = time_ns;
    std::vector<DeadlineId> all;
    while (const std::optional<DeadlineId> due = deadlines_.pop_due()) all.push_back(*due);
    return all;
  }

  int64_t now_ns_ = 100;
  Deadlines deadlines_{now_ns_};
};

TEST_F(DeadlinesTest, EachComesOnceInOrderOfTimeAndThenOfKind) {
  deadlines_.set(kFirstLease, 300);
  deadlines_.set(kSilence, 300);
  deadlines_.set(kSecondLease, 200);
  EXPECT_TRUE(due_at(199).empty());
  EXPECT_EQ(due_at(300), (std::vector{kSecondLease, kSilence, kFirstLease}));
  EXPECT_EQ(deadlines_.next_ns(), kNever);
}

TEST_F(DeadlinesTest, ANewTimeReplacesTheOldOne) {
  deadlines_.set(kFirstLease, 200);
  deadlines_.set(kFirstLease, 400);
  EXPECT_EQ(deadlines_.time_of(kFirstLease), 400);
  EXPECT_TRUE(due_at(399).empty());
  deadlines_.set(kFirstLease, kNever);
  EXPECT_TRUE(due_at(400).empty());
}

// Otherwise the controller would take the deadline for proof that it had been paused.
TEST_F(DeadlinesTest, ATimeInThePastCountsAsNow) {
  deadlines_.set(kFirstLease, 0);
  EXPECT_EQ(deadlines_.next_ns(), 100);
}

TEST_F(DeadlinesTest, OneKindIsListedWithoutTheCancelledOnes) {
  for (const DeadlineId deadline :
       {kSilence, kFirstLease, kSecondLease, {DeadlineId::Kind::kSample}})
    deadlines_.set(deadline, 200);
  deadlines_.cancel(kFirstLease);
  EXPECT_EQ(deadlines_.of_kind(DeadlineId::Kind::kLease), std::vector{kSecondLease});
}

}  // namespace
}  // namespace rankd
