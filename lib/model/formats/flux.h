// Reads the resources of a Flux instance, which is what `flux alloc` and `flux batch` give a job.
// Flux does not describe them in variables, so this code runs the `flux` command.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/result.h"

namespace rankd {

// A broker is Flux's daemon on one host. This describes the instance's resources on that host.
struct FluxBroker {
  uint32_t rank = 0;
  std::string host;
  uint32_t cores = 0;
  // As CUDA_VISIBLE_DEVICES lists them. Empty for none.
  std::string gpus;
};

// Lists the running brokers of the Flux instance that encloses this process, in order of rank.
Result<std::vector<FluxBroker>> ask_flux();

// The seconds until the enclosing instance's time limit. Nothing if it has none, or does not say.
std::optional<uint32_t> ask_flux_time_left();

// `hosts` is the instance's host list, by rank. `resources` has words such as
// "rank[0-1]/core[0-3],gpu0".
Result<std::vector<FluxBroker>> parse_flux_resources(std::string_view hosts,
                                                     std::string_view resources);

}  // namespace rankd
