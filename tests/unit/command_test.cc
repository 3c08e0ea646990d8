#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include <random>

#include "lib/model/command/rank_command.h"

namespace rankd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr RankContext kRank{.rank = Rank(5),
                            .local_rank = 1,
                            .size = 8,
                            .local_size = 4,
                            .node = 2,
                            .app = 0,
                            .host = "n2",
                            .job = JobId(17),
                            .port = 40001};

v1::JobSpec spec_of(const std::string& text) {
  v1::JobSpec spec;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &spec));
  return spec;
}

std::string expanded(std::string_view text, const RankContext& context = kRank) {
  const Result<std::string> result = expand(text, {.braces = true}, context);
  return result ? *result : "error: " + result.error().message;
}

std::string fault_of(const std::string& spec, uint32_t size = 4) {
  const Result<> checked = check_commands(spec_of(spec), size);
  return checked ? "" : checked.error().message;
}

TEST(Expansion, KnowsEveryName) {
  EXPECT_EQ(expanded("%{rank} %{local_rank} %{size} %{local_size} %{node} %{app}"), "5 1 8 4 2 0");
  EXPECT_EQ(expanded("%{host}:%{ port }/%{job}"), "n2:40001/17");
}

TEST(Expansion, FollowsTheRulesOfArithmetic) {
  EXPECT_EQ(expanded("--port=%{5000+rank}"), "--port=5005");
  EXPECT_EQ(expanded("%{1 + 2*rank} %{(1+2) * rank} %{size-rank-1}"), "11 15 2");
  EXPECT_EQ(expanded("%{size/3} %{(rank+4)%size} %{-rank} %{100/5/2}"), "2 1 -5 10");
}

TEST(Expansion, LeavesOtherPercentSignsAlone) {
  EXPECT_EQ(expanded("%d 100%% %t %%{rank} %"), "%d 100%% %t %{rank} %");
}

TEST(Expansion, KeepsWhatADryRunCannotKnow) {
  EXPECT_EQ(expanded("%{port} %{job} %{rank}", {}), "%{port} %{job} 0");
}

TEST(Expansion, NamesEachFault) {
  EXPECT_THAT(expanded("%{rnak}"), HasSubstr("%{rnak}: \"rnak\" is not"));
  EXPECT_THAT(expanded("%{rank"), HasSubstr("has no \"}\""));
  EXPECT_THAT(expanded("%{}"), HasSubstr("is missing"));
  EXPECT_THAT(expanded("%{(rank}"), HasSubstr("\")\" is missing"));
  EXPECT_THAT(expanded("%{rank 2}"), HasSubstr("expected one of"));
  EXPECT_THAT(expanded("%{port+1}"), HasSubstr("no part in arithmetic"));
  EXPECT_THAT(expanded("%{1%app}"), HasSubstr("division by zero"));
  EXPECT_THAT(expanded("%{9223372036854775807+rank}"), HasSubstr("64 bits"));
  EXPECT_THAT(expanded("%{(-9223372036854775807-1)/-1}"), HasSubstr("64 bits"));
  EXPECT_THAT(expanded("%{" + std::string(100'000, '(') + "}"), HasSubstr("nested"));
}

TEST(Expansion, UndoesEscaping) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string text;
    for (size_t length = random() % 9; length > 0; --length) text += "%%{}t1"[random() % 6];
    ASSERT_EQ(expanded(escape_braces(text)), text);
  }
}

TEST(RankCommand, PassesArgumentsByteForByteWithoutExpand) {
  const auto spec = spec_of(R"(apps { argv: ["app", "%{rank}", "%t%%", "\377 $HOME", ""] })");
  EXPECT_THAT(command_for(spec, kRank)->argv,
              ElementsAre("app", "%{rank}", "%t%%", "\377 $HOME", ""));
}

TEST(RankCommand, AppliesOverridesInOrder) {
  const auto spec = spec_of(R"(
    expand: true
    apps { argv: "app" environment: "A=%{rank}" }
    overrides { ranks: "all" wrapper: "time" }
    overrides { ranks: "5,4-6" wrapper: ["perf", "-o%{rank}"] environment: "A=mine" }
    overrides { ranks: "0" environment: "B=other" })");
  const RankCommand command = *command_for(spec, kRank);
  EXPECT_THAT(command.argv, ElementsAre("time", "perf", "-o5", "app"));
  EXPECT_THAT(command.environment, ElementsAre("A=5", "A=mine"));
}

TEST(RankCommand, CountsOffsetsInTheOrderWritten) {
  const auto spec = spec_of(R"(
    expand: true
    apps {}
    overrides { ranks: "all" argv: ["rest", "%o"] }
    overrides { ranks: "7,1-2,4-5" argv: ["a", "%t", "%o", "%%t", "%%{rank}", "%{node}"] })");
  EXPECT_THAT(command_for(spec, kRank)->argv, ElementsAre("a", "5", "4", "%t", "%{rank}", "2"));
  EXPECT_THAT(command_for(spec, {.rank = Rank(3)})->argv, ElementsAre("rest", "3"));
}

TEST(RankCommand, MakesPathsAbsolute) {
  auto spec = spec_of(R"(
    expand: true directory: "/home/u" streams { output_directory: "logs/%{host}" }
    apps { argv: "a" directory: "run%{rank}" })");
  EXPECT_EQ(command_for(spec, kRank)->directory, "/home/u/run5");
  EXPECT_EQ(command_for(spec, kRank)->output_directory, "/home/u/logs/n2");
  spec.mutable_apps(0)->set_directory("/scratch");
  EXPECT_EQ(command_for(spec, kRank)->directory, "/scratch");
  spec.mutable_apps(0)->clear_directory();
  spec.clear_streams();
  EXPECT_EQ(command_for(spec, kRank)->directory, "/home/u");
  EXPECT_EQ(command_for(spec, kRank)->output_directory, "");
}

TEST(RankCommand, NeedsAPortOnlyWhereOneIsExpanded) {
  EXPECT_TRUE(uses_port(spec_of(R"(expand: true overrides { environment: "P=%{port}" })")));
  EXPECT_FALSE(uses_port(spec_of(R"(apps { argv: "%{port}" })")));
  EXPECT_FALSE(uses_port(spec_of(R"(expand: true apps { argv: "%%{port}" })")));
  EXPECT_FALSE(uses_port(spec_of(R"(expand: true environment: "P=%{port}")")));
}

TEST(CheckCommands, AcceptsArithmeticThatOnlySomeRanksCouldDo) {
  EXPECT_EQ(fault_of(R"(expand: true apps { argv: "a" }
                        overrides { ranks: "1-3" environment: "A=%{8/rank}" })"),
            "");
}

TEST(CheckCommands, RefusesWhatNoRankCouldRun) {
  const std::string app = R"(apps { argv: "a" } )";
  EXPECT_THAT(fault_of(""), HasSubstr("no program"));
  EXPECT_THAT(fault_of("apps {}"), HasSubstr("argv is empty"));
  EXPECT_THAT(fault_of(R"(apps { argv: "" })"), HasSubstr("name is empty"));
  EXPECT_THAT(fault_of(R"(apps { argv: "a\0b" })"), HasSubstr("NUL"));
  EXPECT_THAT(fault_of(app + R"(environment: "A=\0")"), HasSubstr("NUL"));
  EXPECT_THAT(fault_of(R"(apps { argv: "a" environment: "A" })"), HasSubstr("NAME=VALUE"));
  EXPECT_THAT(fault_of(app + R"(directory: "here")"), HasSubstr("absolute"));
  EXPECT_THAT(fault_of(R"(expand: true apps { argv: "%{rank/0}" })"), HasSubstr("by zero"));
  EXPECT_THAT(fault_of(app + R"(overrides { ranks: "4" wrapper: "w" })"), HasSubstr("no rank 4"));
  EXPECT_THAT(fault_of(app + R"(overrides { wrapper: "w" })"), HasSubstr("names no rank"));
  EXPECT_THAT(fault_of(app + R"(streams { stdin_ranks: "x" })"), HasSubstr("standard input"));
  EXPECT_THAT(fault_of(R"(apps {} overrides { ranks: "0-1,3" argv: "a" })"),
              HasSubstr("rank 2 has no program"));
}

TEST(RankSelection, TakesAllOrAListWithinTheJob) {
  EXPECT_EQ(parse_rank_selection("all", 4)->to_string(), "0-3");
  EXPECT_EQ(parse_rank_selection("3,0", 4)->to_string(), "0,3");
  EXPECT_TRUE(parse_rank_selection("", 4)->empty());
  EXPECT_FALSE(parse_rank_selection("2-4", 4));
}

}  // namespace
}  // namespace rankd
