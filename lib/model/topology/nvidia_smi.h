// NVIDIA's kernel driver sets a GPU up only when a program first uses it. The vendor's libraries
// then have a set-uid helper make the device files. rankd reads the driver's files and loads no
// such library, so it has nvidia-smi be that first program. Only those libraries know which card
// has which MIG instance, too.
#pragma once

#include <string>

namespace rankd {

// Runs `nvidia-smi -L`, at most once in a process, and returns what it has printed. That is nothing
// if the program is missing.
const std::string& list_with_nvidia_smi();

}  // namespace rankd
