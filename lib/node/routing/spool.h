// A spool is the file with one detached job's output on this node, named after the job's PMIx
// namespace. The daemon makes the file and the shepherd appends to it, so the user controls the
// contents but not the path. The file must belong to the daemon, or the user could open it through
// the job's folder. The user's uid is therefore kept apart, as the target of a symbolic link with
// the spool's name, in the folder FOLDER-owners.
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
  // Unknown if the spool has no link in FOLDER-owners.
  std::optional<uid_t> owner;
  uint64_t bytes = 0;
};

void note_spool_owner(const std::string& folder, const std::string& name, uid_t owner);
std::vector<SpoolEntry> list_spools(const std::string& folder);
// Gives the removed spool's owner and size. A missing spool counts as empty.
Result<SpoolEntry> remove_spool(const std::string& folder, const std::string& name);

// Reads the next output from a spool. In the answer, `end` says only that the file has no more now.
Result<v1::ReadOutputResponse> read_spool(const std::string& folder,
                                          const wire::ReadSpool& request);

// Whether a read would give output, or learn that the job is over here.
bool is_worth_reading(const std::string& folder, const wire::ReadSpool& request);

// Removes the spools that are older than `days`, except those of jobs that still run.
void remove_old_spools(const std::string& folder, int64_t days);

}  // namespace rankd
