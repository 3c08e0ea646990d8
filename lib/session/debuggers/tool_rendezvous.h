#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/os/run_folders.h"
#include "lib/base/os/spawn.h"

namespace rankd {

// The files by which PMIx_tool_init finds rankrun. A tool searches all of $TMPDIR for them, so they
// can be in a folder that only their owner may enter.
class ToolRendezvous {
 public:
  // A tool may then ask for our pid, for `server_name_space` or for `job_name_space`.
  static Result<ToolRendezvous> publish(uint16_t port, const std::string& server_name_space,
                                        const std::string& job_name_space);

  const std::string& folder() const { return folder_.path; }
  // Without this call the files go too, a moment after this process.
  void withdraw() const;

 private:
  Result<> start_janitor();

  TemporaryFolder folder_;
  // A shell that removes the folder when the pipe closes, which covers our death by SIGKILL.
  Child janitor_;
  Fd janitor_pipe_;
};

}  // namespace rankd
