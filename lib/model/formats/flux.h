// The resources of a Flux instance, which is what `flux alloc` and `flux batch` give a job. Flux
// puts none of them in variables, so its command must be asked.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"

namespace rankd {

// Flux's daemon on one host, and what the instance has there.
struct FluxBroker {
  uint32_t rank = 0;
  std::string host;
  uint32_t cores = 0;
  // As CUDA_VISIBLE_DEVICES lists them. Empty for none.
  std::string gpus;
};

// The brokers that are up in the instance that this process is in, in order of rank.
Result<std::vector<FluxBroker>> ask_flux();

// `hosts` is the instance's host list, by rank. `resources` has words such as
// "rank[0-1]/core[0-3],gpu0".
Result<std::vector<FluxBroker>> parse_flux_resources(std::string_view hosts,
                                                     std::string_view resources);

}  // namespace rankd
