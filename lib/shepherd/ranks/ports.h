#pragma once

#include <cstdint>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"

namespace rankd {

// Hands out TCP ports for %{port}. Each port is free when it is handed out. This object owns a
// host-wide claim on each, so no other job on this host gets the same port.
class Ports {
 public:
  Ports();

  Result<uint32_t> reserve();

 private:
  uint32_t next_;
  std::vector<Fd> claims_;
};

}  // namespace rankd
