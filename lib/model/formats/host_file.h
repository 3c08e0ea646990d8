// Host files and --host lists, in the forms of Open MPI, MPICH and Intel MPI.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/model/formats/login.h"
#include "lib/model/formats/text_file.h"
#include "rankd/v1/placement.pb.h"

namespace rankd {

struct HostEntries {
  // The hosts, in the order written. A bare name has no slot count, because the default depends on
  // the dialect.
  std::vector<v1::Host> hosts;
  std::vector<std::string> excluded;
  Logins logins;
};

// Fails if the file names no host at all.
Result<HostEntries> parse_host_file(const TextFile& file);

// Takes "a,b:4,n[1-3]:2", or "^a,b" to exclude them all.
Result<HostEntries> parse_host_option(std::string_view text);

}  // namespace rankd
