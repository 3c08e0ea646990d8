// A PMIx server for one tool, such as a debugger. A client can hang or crash OpenPMIx's server, so
// tools never connect to the server of the ranks. Instead, rankrun starts a process for each tool's
// connection.
#pragma once

#include <string>

#include "lib/base/os/fd.h"

namespace rankd {

// Serves the tool on the socket `tool`, with information that rankrun sends over `launcher` in the
// messages of wire/tool.proto. Ends the process when the tool or rankrun disconnects. `folder` is
// for the server's files.
[[noreturn]] void serve_pmix_tool(Fd tool, Fd launcher, const std::string& folder);

}  // namespace rankd
