// A shepherd's journal: its reports as frames, each of which ends in a checksum of the rest. A
// journal whose first frame is empty was written without checksums, and is read without them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rankd/wire/shepherd.pb.h"

namespace rankd {

struct Journal {
  // The reports, up to the first entry that is damaged or unfinished.
  std::vector<wire::Report> reports;
  // An unfinished last entry is no damage: its writer was killed, or the disk was full.
  bool damaged = false;
};

std::string encode_journal_entry(const wire::Report& report);
Journal decode_journal(std::string_view bytes);

}  // namespace rankd
