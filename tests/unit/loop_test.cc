#include "lib/base/loop/loop.h"

#include <gtest/gtest.h>

#include <string>

namespace rankd {
namespace {

TEST(Loop, ALastTaskFollowsAllThatIsPostedBeforeAndAfterIt) {
  Loop loop;
  std::string order;
  loop.post([&] {
    loop.post_last([&] { order += "replaced "; });
    loop.post_last([&] {
      order += "last";
      loop.stop();
    });
  });
  loop.post([&] {
    order += "beside ";
    loop.post([&] {
      order += "next ";
      loop.post([&] { order += "after "; });
    });
  });
  loop.run();
  EXPECT_EQ(order, "beside next after last");
}

TEST(Loop, ALastTaskWakesAnIdleLoop) {
  Loop loop;
  bool has_run = false;
  Timer timer(loop, [&] {
    loop.post_last([&] {
      has_run = true;
      loop.stop();
    });
  });
  timer.start({});
  loop.run();
  EXPECT_TRUE(has_run);
}

}  // namespace
}  // namespace rankd
