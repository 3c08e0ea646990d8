#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/os/run_folders.h"
#include "lib/base/os/spawn.h"

namespace rankd {

// Owns the rendezvous files by which PMIx_tool_init finds rankrun. A tool searches all of $TMPDIR
// for them, so they can be kept in a private folder.
class ToolRendezvous {
 public:
  // Writes the files. A tool can then connect by rankrun's pid, by `server_name_space` or by
  // `job_name_space`.
  static Result<ToolRendezvous> publish(uint16_t port, const std::string& server_name_space,
                                        const std::string& job_name_space);

  const std::string& folder() const { return folder_.path; }
  // Removes the files now. Otherwise they are removed just after this process ends.
  void withdraw() const;

 private:
  Result<> start_janitor();

  TemporaryFolder folder_;
  // A shell that removes the folder when the pipe closes, even if rankrun is killed by SIGKILL.
  Child janitor_;
  Fd janitor_pipe_;
};

}  // namespace rankd
