#pragma once

#include <vector>

#include "lib/shepherd/ranks/output.h"
#include "lib/shepherd/ranks/ranks.h"

namespace rankd {

// One message for each failed rank that has said something: the end of its stderr, and the error
// file that PyTorch writes. Call it once all output has been read.
std::vector<wire::OutputBatch> collect_last_words(const JobMap& map, const Ranks& ranks,
                                                  const OutputCollector& output, bool was_stopped);

}  // namespace rankd
