// Works out what each rank runs: its program, with the job's overrides and placeholders applied.
// The shepherd and the reports both use this code, so they cannot disagree.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/sets/id_set.h"
#include "lib/model/command/expansion.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

struct RankCommand {
  // The wrappers in the order given, then the program. Never empty.
  std::vector<std::string> argv;
  // NAME=VALUE entries to lay over JobSpec.environment, in order.
  std::vector<std::string> environment;
  // Absolute. A job without a directory runs in "/".
  std::string directory;
  // Absolute, or empty where output is forwarded.
  std::string output_directory;
};

// Parses the rank lists of a job's overrides once, for a caller that needs the commands of many
// ranks. The spec must outlive the table.
class CommandTable {
 public:
  static Result<CommandTable> make(const v1::JobSpec& spec);

  // For a spec that has passed check_commands(), this fails only on arithmetic that is invalid for
  // this rank, such as %{8/rank} for rank 0.
  Result<RankCommand> command_for(const RankContext& context) const;

 private:
  // One range of one override's list.
  struct Span {
    IdRange ranks;
    int override_index = 0;
    // How many ranks the list names before this range.
    uint64_t offset = 0;
  };

  explicit CommandTable(const v1::JobSpec& spec) : spec_(&spec) {}

  const v1::JobSpec* spec_;
  std::vector<Span> spans_;
};

// The same as CommandTable::command_for(), for a caller that needs only one rank.
Result<RankCommand> command_for(const v1::JobSpec& spec, const RankContext& context);

// Whether each rank needs a value for %{port}.
bool uses_port(const v1::JobSpec& spec);

// Checks the commands, variables, paths and rank lists of an untrusted spec, for a job of `size`
// ranks. The running time does not depend on `size`.
Result<> check_commands(const v1::JobSpec& spec, uint32_t size);

// Takes "all" or an id list within `size`. "" selects no rank.
Result<RankSet> parse_rank_selection(std::string_view text, uint32_t size);

}  // namespace rankd
