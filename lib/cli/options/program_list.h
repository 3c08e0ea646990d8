// Parses the other ways of saying which ranks run which command: appfiles, multi-prog files and
// wrappers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/cli/options/option_table.h"
#include "lib/model/formats/text_file.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// A segment for each program. The options of `command_line`, and of lines without a program, become
// defaults for all of them.
Result<std::vector<Segment>> read_app_file(const TextFile& file, Segment command_line,
                                           const LauncherProfile& profile);

// Reads a file in the format of an appfile that has only options, and no program.
Result<std::vector<GivenOption>> read_option_file(const TextFile& file,
                                                  const LauncherProfile& profile);

// An override for each line, with "*" first as "all".
Result<std::vector<v1::RankOverride>> read_multi_prog(const TextFile& file);

// Takes "all" or an id list.
Result<v1::RankOverride> override_for(std::string_view ranks);

// Takes "RANKS:COMMAND".
Result<v1::RankOverride> parse_wrap(std::string_view text);

// Takes "COMMAND:RANKS;...".
Result<std::vector<v1::RankOverride>> parse_gtool(std::string_view text);

// Like parse_gtool(), for a file with one tool on each line.
Result<std::vector<v1::RankOverride>> read_gtool_file(const TextFile& file);

}  // namespace rankd
