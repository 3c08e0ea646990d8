#include "lib/shepherd/ranks/widening.h"

#include <gmock/gmock.h>

#include "tests/placement/synthetic_cluster.h"

namespace rankd {
namespace {

// The ranks' masks afterwards, on two packages of four cores.
std::string widened(const std::vector<std::string>& masks, const std::string& free, size_t cores) {
  std::vector<CpuSet> sets;
  sets.reserve(masks.size());
  for (const std::string& mask : masks) sets.push_back(CpuSet::parse(mask).value());
  std::string text;
  for (const CpuSet& mask :
       widen_evenly(*machine("flat"), sets, CpuSet::parse(free).value(), cores))
    text += (text.empty() ? "" : " ") + mask.to_string();
  return text;
}

TEST(Widening, GivesEachRankItsNearestCores) {
  EXPECT_EQ(widened({"3", "4"}, "0-2,5-7", 4), "0-3 4-7");
  EXPECT_EQ(widened({"7"}, "0-6", 2), "4,7");
}

TEST(Widening, GivesAllRanksTheSameNumberOrNone) {
  EXPECT_EQ(widened({"0", "1", "2"}, "3-7", 8), "0,3 1,4 2,5");
  EXPECT_EQ(widened({"0", "1"}, "7", 2), "0 1");
}

TEST(Widening, CrossesPackagesOnlyWhenItsOwnIsFull) {
  EXPECT_EQ(widened({"5"}, "0-3,6", 3), "0,5-6");
}

}  // namespace
}  // namespace rankd
