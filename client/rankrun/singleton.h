// Serves an MPICH program that was started with no launcher, which the library calls a singleton.
//
// When such a program spawns, or asks for the size of its universe, it listens on a port and runs
// `mpiexec -pmi_args PORT INTERFACE KEY PID`. It then speaks PMI-1 to whoever connects. rankrun
// answers with an ordinary job of one rank. That rank is rankrun again, as a relay between the port
// and the shepherd.
#pragma once

#include <optional>
#include <span>
#include <string>

namespace rankd {

// If `args` are those of a singleton's launcher or of its relay, plays that part and returns the
// exit code. Call it before any thread has started.
std::optional<int> serve_singleton(std::span<const std::string> args);

}  // namespace rankd
