// Parses command lines as rankrun does, for tests.
#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "lib/base/os/files.h"
#include "lib/cli/options/command_line.h"
#include "lib/cli/options/program_list.h"
#include "lib/model/command/rank_command.h"

namespace rankd {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Words = std::vector<std::string>;

class CommandLine : public testing::Test {
 protected:
  ~CommandLine() override { unlink(file.c_str()); }

  // The word FILE stands for a file that holds `contents`.
  Result<Invocation> try_parse(const std::string& line, const std::string& contents = "") const {
    Words args = *split_command(line);
    if (std::ranges::count(args, "FILE") > 0) {
      EXPECT_TRUE(write_file(file, contents));
      std::ranges::replace(args, std::string("FILE"), file);
    }
    args.insert(args.begin(), "rankrun");
    return parse_command_line(args, caller, *profile);
  }

  Invocation parse(const std::string& line, const std::string& contents = "") const {
    Result<Invocation> run = try_parse(line, contents);
    EXPECT_TRUE(run) << line << ": " << run.error().message;
    return run.value();
  }

  std::string refusal(const std::string& line, const std::string& contents = "") const {
    const Result<Invocation> run = try_parse(line, contents);
    return run ? "accepted" : run.error().message;
  }

  static RankCommand command_of(const Invocation& run, uint32_t rank, uint32_t app = 0) {
    return command_for(run.spec, {.rank = Rank(rank), .app = app}).value();
  }

  static Words variables_of(const Invocation& run, uint32_t rank, uint32_t app = 0) {
    Environment variables;
    variables.put_all(run.spec.environment());
    variables.put_all(command_of(run, rank, app).environment);
    return variables.entries();
  }

  std::string file = fmt::format("{}command-line-{}", testing::TempDir(), getpid());
  Environment caller;
  const LauncherProfile* profile = &kRankrunProfile;
};

}  // namespace rankd
