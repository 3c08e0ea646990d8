// Turns the directives of a spawn request, from any protocol, into the App of the spawned program.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// MPI's info keys for a spawn, and the equivalent PMIx directives. An empty string means not set.
struct SpawnDirectives {
  // A list such as "n1,n2:4". Hosts without a count share the ranks evenly.
  std::string hosts;
  // The path of a host file. It is ignored if `hosts` is set.
  std::string host_file;
  // The values of --map-by, --rank-by, --bind-to and --ppr.
  std::string map_by;
  std::string rank_by;
  std::string bind_to;
  std::string ppr;
  std::string directory;
  // The folders in which to look for the program first, with colons between them.
  std::string path;
  // MPI's "soft" key: the acceptable sizes, as in "1,4:16:4". The largest one that does not exceed
  // the requested size is used.
  std::string soft;
};

// Fills in `app`, whose argv must be set, for `size` ranks and the directives. The host file is
// read and the path is searched on this node. A failure names the directive.
Result<> apply_spawn_directives(uint32_t size, const SpawnDirectives& directives, v1::App& app);

}  // namespace rankd
