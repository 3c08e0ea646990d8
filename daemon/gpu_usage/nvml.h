// Reads NVIDIA's GPUs through NVML, the management library that comes with the driver.
#pragma once

#include "lib/base/core/result.h"
#include "rankd/wire/inspection.pb.h"

namespace rankd {

// Adds each GPU that this process may open, with all of its processes. A cgroup may have been
// granted only some GPUs. After a failure, `reading` has the GPUs that could be read.
Result<> read_nvidia_gpus(wire::GpuReading& reading);

}  // namespace rankd
