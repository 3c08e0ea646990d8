#include <gtest/gtest.h>

#include <random>
#include <set>

#include "lib/base/core/text.h"
#include "lib/base/sets/host_list.h"
#include "lib/base/sets/id_set.h"

namespace rankd {
namespace {

using Names = std::vector<std::string>;

TEST(IdSet, MergesRangesWrittenInAnyOrder) {
  EXPECT_EQ(RankSet::parse("110, 3-9,0-2,5")->to_string(), "0-9,110");
  EXPECT_EQ(RankSet::parse("0-4294967295")->size(), size_t{1} << 32);
}

TEST(IdSet, RefusesWhatIsNotAList) {
  for (const char* text : {"1,", "a", "3-1", "-1", "1-2-3", "4294967296"}) {
    EXPECT_FALSE(RankSet::parse(text)) << text;
  }
}

TEST(IdSet, AgreesWithAPlainSet) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::array<RankSet, 2> sets;
    std::array<std::set<uint32_t>, 2> plain;
    for (int count = 0; count < 30; ++count) {
      const uint32_t number = random() % 40;
      sets.at(count % 2).insert(Rank(number));
      plain.at(count % 2).insert(number);
    }
    for (uint32_t number = 0; number < 41; ++number) {
      const bool left = plain[0].contains(number);
      const bool right = plain[1].contains(number);
      ASSERT_EQ((sets[0] | sets[1]).contains(Rank(number)), left || right);
      ASSERT_EQ((sets[0] & sets[1]).contains(Rank(number)), left && right);
      ASSERT_EQ((sets[0] - sets[1]).contains(Rank(number)), left && !right);
    }
    ASSERT_TRUE(std::ranges::equal(sets[0], plain[0], {}, &Rank::value));
    for (int count = 0; count < 20; ++count) {
      const uint32_t number = random() % 40;
      ASSERT_EQ(sets[0].erase(Rank(number)), plain[0].erase(number) == 1);
      ASSERT_TRUE(std::ranges::equal(sets[0], plain[0], {}, &Rank::value));
    }
  }
}

TEST(HostList, ExpandsSeveralRangesAndKeepsWidths) {
  EXPECT_EQ(*expand_host_list("n[09-10,7],r[1-2]b[1-2],x"),
            (Names{"n09", "n10", "n7", "r1b1", "r1b2", "r2b1", "r2b2", "x"}));
}

TEST(HostList, RefusesHugeAndMalformedLists) {
  for (const char* text : {"n[1-9999999999]", "a[1-9999]b[1-9999]", "n[2-1]", "n[1", "a,,b", ""}) {
    EXPECT_FALSE(expand_host_list(text)) << text;
  }
}

TEST(HostList, CompressesWithoutChangingOrder) {
  const Names names{"n8", "n9", "n10", "n01", "n02", "n2", "head", "head", "g1"};
  EXPECT_EQ(compress_host_list(names), "n[8-10,01-02,2],head,head,g1");
  EXPECT_EQ(*expand_host_list(compress_host_list(names)), names);
}

TEST(Text, ReplacesOnlyBytesThatAreNotUtf8) {
  EXPECT_EQ(to_valid_utf8("a\xc3\xa9\xff\xed\xa0"), "a\u00e9\uFFFD\uFFFD\uFFFD");
}

}  // namespace
}  // namespace rankd
