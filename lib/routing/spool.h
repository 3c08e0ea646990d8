// Detached jobs' output on this node: a file for each, named after its PMIx namespace. The daemon
// makes the file and the shepherd appends to it, so its contents are the user's and its path is
// not.
#pragma once

#include <cstdint>
#include <string>

#include "lib/base/result.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// Reads the next output from a spool. In the answer, `end` says only that the file has no more now.
Result<v1::ReadOutputResponse> read_spool(const std::string& folder,
                                          const wire::ReadSpool& request);

// Whether a read would give output, or learn that the job is over here.
bool has_news(const std::string& folder, const wire::ReadSpool& request);

// Removes the spools that are older than `days`, except those of jobs that still run.
void remove_old_spools(const std::string& folder, int64_t days);

}  // namespace rankd
