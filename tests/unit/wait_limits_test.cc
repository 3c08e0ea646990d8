#include "lib/session/attempt/wait_limits.h"

#include <gtest/gtest.h>

namespace rankd {
namespace {

TEST(WaitLimits, RankrunLeavesWithinTheMarginHoweverLateTheClusterAnswers) {
  v1::Ending ending;
  ending.set_timeout_ms(2000);
  ending.set_grace_ms(1000);
  WaitLimits limits(ending, 0);
  limits.note_launch(0);
  const int64_t bound_ns = 3 * kSecond + WaitLimits::kMargin;
  int64_t now_ns = 100 * kMillisecond;
  for (; now_ns < 2 * bound_ns; now_ns += WaitLimits::kCheckPeriod) {
    limits.note_answer(now_ns);
    limits.advance_to(now_ns);
    if (limits.is_overdue()) break;
  }
  EXPECT_LE(now_ns, bound_ns);
  EXPECT_GT(now_ns, bound_ns - WaitLimits::kCheckPeriod);
}

TEST(WaitLimits, AnEventIsLateByWhatItTookBeyondTheQuickest) {
  constexpr int64_t kOtherClock = 1000 * kSecond;
  WaitLimits limits(v1::Ending(), 0);
  EXPECT_EQ(limits.note_event(kOtherClock, kMillisecond), 0);
  EXPECT_EQ(limits.note_event(kOtherClock + kSecond, 2 * kSecond + kMillisecond), kSecond);
  // The controller's clock has been set back.
  EXPECT_EQ(limits.note_event(0, 3 * kSecond), 2 * kSecond);
}

}  // namespace
}  // namespace rankd
