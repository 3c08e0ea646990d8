#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "lib/base/loop/loop.h"
#include "lib/model/topology/gpu_device.h"

namespace rankd {

// Notices when this machine's GPUs change. NVIDIA's device files are often made only when a program
// first uses the driver, long after rankd has started. Only its loop may call it.
class GpuWatch {
 public:
  // Make the watch before looking at the GPUs, so that no change falls between the two.
  GpuWatch(Loop& loop, std::function<void()> on_change);
  GpuWatch(const GpuWatch&) = delete;

 private:
  void handle_events();
  void check();

  std::function<void()> on_change_;
  std::vector<GpuDevice> known_;
  Timer recheck_;
  std::optional<FdWatch> events_;
};

}  // namespace rankd
