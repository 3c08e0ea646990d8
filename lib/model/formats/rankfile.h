// Open MPI's rankfile: "rank N=HOST slot=LIST" for each rank, in any order.
#pragma once

#include <vector>

#include "lib/model/formats/login.h"
#include "lib/model/formats/text_file.h"
#include "rankd/v1/placement.pb.h"

namespace rankd {

enum class SlotNumbers {
  kLogicalCores,
  // The kernel's CPU numbers, as in the file that LSF writes.
  kOsCpus,
};

struct Rankfile {
  // Each rank's place, in rank order.
  std::vector<v1::RankPlace> places;
  Logins logins;
};

// Every rank below `needed` must have a line. If `needed` is 0, every rank up to the highest in the
// file must have one.
Result<Rankfile> parse_rankfile(const TextFile& file, SlotNumbers numbers, uint32_t needed = 0);

}  // namespace rankd
