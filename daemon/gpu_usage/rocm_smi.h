// Reads AMD's GPUs through ROCm SMI, the management library that comes with ROCm.
#pragma once

#include <cstdint>
#include <span>

#include "lib/base/core/result.h"
#include "rankd/wire/inspection.pb.h"

namespace rankd {

// Adds each GPU on which one of these processes has a queue. The library gives one sum of memory
// for a process, which is listed under the process's first GPU. After a failure, `reading` has the
// processes that could be read.
Result<> read_amd_gpus(std::span<const uint32_t> pids, wire::GpuReading& reading);

}  // namespace rankd
