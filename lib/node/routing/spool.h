// Detached jobs' output on this node: a file for each, named after its PMIx namespace. The daemon
// makes the file and the shepherd appends to it, so its contents are the user's and its path is
// not. The file must stay the daemon's own, or its user could open it through the job's folder. So
// its user's uid is the target of a symbolic link of the same name, in the folder FOLDER-owners.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

struct SpoolEntry {
  std::string name;
  // Unknown for a job that ended under the first release.
  std::optional<uid_t> owner;
  uint64_t bytes = 0;
};

void note_spool_owner(const std::string& folder, const std::string& name, uid_t owner);
std::vector<SpoolEntry> list_spools(const std::string& folder);
// Gives what the spool was. One that is missing was empty.
Result<SpoolEntry> remove_spool(const std::string& folder, const std::string& name);

// Reads the next output from a spool. In the answer, `end` says only that the file has no more now.
Result<v1::ReadOutputResponse> read_spool(const std::string& folder,
                                          const wire::ReadSpool& request);

// Whether a read would give output, or learn that the job is over here.
bool is_worth_reading(const std::string& folder, const wire::ReadSpool& request);

// Removes the spools that are older than `days`, except those of jobs that still run.
void remove_old_spools(const std::string& folder, int64_t days);

}  // namespace rankd
