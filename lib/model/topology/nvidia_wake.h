// NVIDIA's kernel driver sets a GPU up only when a program first uses it. The vendor's libraries
// then have a set-uid helper make the device files. rankd reads the driver's files and loads no
// such library, so it has nvidia-smi be that first program.
#pragma once

namespace rankd {

// Runs nvidia-smi and waits for it, at most once in a process. It does nothing if that program is
// missing.
void wake_nvidia_gpus();

}  // namespace rankd
