#pragma once

#include <cstdint>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"

namespace rankd {

// Hands out TCP ports for %{port}. Each is free when it is handed out, and no other job on this
// host gets it while this object lives.
class Ports {
 public:
  Ports();

  Result<uint32_t> take();

 private:
  uint32_t next_;
  std::vector<Fd> claims_;
};

}  // namespace rankd
