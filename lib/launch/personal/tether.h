// `rankctl tether` is what ssh or a scheduler starts on each host of a personal cluster. It reads
// its settings from stdin, runs a rankd in a private temporary folder, and starts it again if it is
// killed. When it is released, or stdin ends, it kills everything below it and removes the folder.
//
// Stdin carries the settings, and then kRelease. Stdout is not used,
// because some starters send it to the batch job's output.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"

namespace rankd {

inline constexpr const char* kTetherCommand = "tether";
inline constexpr std::string_view kRelease = "!\n";

// What a tether reads from stdin. It is the same for every host, so that one srun can send it to
// all.
struct TetherSettings {
  // The controller's addresses, best first.
  std::vector<std::string> addresses;
  uint16_t port = 0;
  // PEM text.
  std::string authority;
  std::string certificate;
  std::string key;

  std::string to_text() const;
};

struct TetherOptions {
  // The node's name. Empty means the name that Slurm has for this host.
  std::string name;
  // The path of the cluster's socket. It is given only on the controller's own host.
  std::string socket;
  bool offers_no_cores = false;
  // For a starter that passes no stdin on. It holds the settings, and removing it is the release.
  std::string settings_file;
};

Result<> hold_tether(TetherOptions options);

}  // namespace rankd
