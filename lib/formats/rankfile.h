// Open MPI's rankfile: "rank N=HOST slot=LIST" for each rank, in any order.
#pragma once

#include <vector>

#include "lib/formats/text_file.h"
#include "rankd/v1/placement.pb.h"

namespace rankd {

enum class SlotNumbers {
  kLogicalCores,
  // As in the file that LSF writes.
  kOsCpus,
};

// In rank order. Every rank below `needed` must have a line; 0 needs all up to the highest.
Result<std::vector<v1::RankPlace>> parse_rankfile(const TextFile& file, SlotNumbers numbers,
                                                  uint32_t needed = 0);

}  // namespace rankd
