// A PMIx server for one tool, such as a debugger. A client can hang or crash OpenPMIx's server, so
// a tool never meets the one that serves the ranks: rankrun starts a process for each connection.
#pragma once

#include <string>

#include "lib/base/os/fd.h"

namespace rankd {

// Serves the tool with what rankrun says, in the messages of wire/tool.proto. It ends the process
// when either of them has gone. `folder` is for the server's files.
[[noreturn]] void serve_pmix_tool(Fd tool, Fd launcher, const std::string& folder);

}  // namespace rankd
