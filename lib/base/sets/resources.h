#pragma once

#include <string_view>

#include "lib/base/sets/id_set.h"

namespace rankd {

// Some of one node's CPUs and GPUs. Messages carry them as two id lists, which are parsed where the
// message arrives.
struct Resources {
  static Result<Resources> parse(std::string_view cpu_list, std::string_view gpu_list) {
    CpuSet cpus = RANKD_TRY(within("CPUs", CpuSet::parse(cpu_list)));
    GpuSet gpus = RANKD_TRY(within("GPUs", GpuSet::parse(gpu_list)));
    return Resources{std::move(cpus), std::move(gpus)};
  }

  bool empty() const { return cpus.empty() && gpus.empty(); }

  CpuSet cpus;
  GpuSet gpus;
};

}  // namespace rankd
