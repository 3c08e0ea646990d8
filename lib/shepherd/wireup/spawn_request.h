// Turns what a rank says of a program that it spawns, in any protocol, into that program's App.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// MPI's info keys for a spawn, and the PMIx directives that mean the same. An empty one is not set.
struct SpawnDirectives {
  // A list such as "n1,n2:4". Hosts without a count share the ranks evenly.
  std::string hosts;
  // The path of a host file. `hosts` wins over it.
  std::string host_file;
  // The values of --map-by, --rank-by, --bind-to and --ppr.
  std::string map_by;
  std::string rank_by;
  std::string bind_to;
  std::string ppr;
  std::string directory;
  // The folders in which to look for the program first, with colons between them.
  std::string path;
  // The sizes that will do, as in "1,4:16:4". The largest that is not above the one asked is taken.
  std::string soft;
};

// Asks for `size` ranks of `app`, whose argv must be set, as the directives say. It reads the host
// file and searches the path on this node. A failure names the directive.
Result<> apply_spawn_directives(uint32_t size, const SpawnDirectives& directives, v1::App& app);

}  // namespace rankd
