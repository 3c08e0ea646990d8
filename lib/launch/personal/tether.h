// `rankctl tether`, the member that a keeper starts on each host of a personal cluster. A tether
// runs a rankd in a private temporary folder, and starts it again if it is killed. When the
// tether's Lifeline ends, the tether kills every process below it and removes the folder.
#pragma once

#include <string>

#include "lib/base/core/result.h"

namespace rankd {

inline constexpr const char* kTetherCommand = "tether";

struct TetherOptions {
  // The node's name. Empty means the name that Slurm has for this host.
  std::string name;
  // The path of the cluster's socket. It is given only on the keeper's own host.
  std::string socket;
  bool offers_no_cores = false;
  // Where the invitation is, if it is in a file.
  std::string invitation_file;
};

Result<> hold_tether(TetherOptions options);

}  // namespace rankd
