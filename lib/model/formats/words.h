// Parsers for the counts, switches, lists and names that several formats have in common.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/sets/id_set.h"
#include "rankd/v1/placement.pb.h"

namespace rankd {

// A whole number from `least` to `most`. A failure quotes `written`, or else the text itself.
Result<uint32_t> parse_count(std::string_view text, uint32_t least, uint32_t most,
                             std::string_view written = {});

// Takes yes, on, true, enable or 1, and their opposites.
Result<bool> parse_switch(std::string_view text);

// Drops the white space around each of the `separators`, so "slots = 4" becomes one word.
std::string close_up(std::string_view text, std::string_view separators);

// A list of CPU, core or NUMA node numbers such as "7, 0-3", checked and without spaces.
Result<std::string> parse_number_list(std::string_view text);

// Expands a list such as "7, 0-3" into its numbers, in the order written.
Result<std::vector<uint32_t>> expand_number_list(std::string_view text);

// A mask in hexadecimal, of any width, with or without "0x". Bit i is the CPU with OS number i.
Result<CpuSet> parse_cpu_mask(std::string_view written);

// Checks a host's name, its address, or Open MPI's relative form "+n2".
Result<std::string> parse_host_name(std::string_view name);

// Looks up any launcher's lower-case word for a hardware level. Returns LEVEL_UNSPECIFIED for an
// unknown word.
v1::Level level_named(std::string_view word);
// Open MPI's word for a level, and "default" for the unspecified one.
std::string_view name_of_level(v1::Level wanted);

}  // namespace rankd
