#include "lib/base/os/process.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

namespace rankd {
namespace {

void replace_while_threads_start() {
  constexpr int kEnough = 500;
  static std::atomic<int> started = 0;
  for (int starter = 0; starter < 4; ++starter) {
    std::thread([] {
      while (started < 100 * kEnough) std::thread([] { ++started; }).join();
    }).detach();
  }
  while (started < kEnough) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  std::vector<std::string> argv{"sh", "-c", "exit 7"};
  replace_process("/bin/sh", c_strings(argv).data());
}

TEST(ReplaceProcess, AnotherThreadMayBeStartingThreads) {
  for (int round = 0; round < 50; ++round)
    ASSERT_EXIT(replace_while_threads_start(), testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace rankd
