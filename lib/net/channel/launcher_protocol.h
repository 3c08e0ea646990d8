// The channel between a shepherd and rankrun. It carries OutputBatch messages to rankrun, and input
// messages to the shepherd.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace rankd {

// The first byte of an input message says that input data follows, that the input has ended, or
// that a v1::WindowSize follows.
inline constexpr char kInputData = 'd';
inline constexpr char kInputEnd = 'e';
inline constexpr char kInputWindow = 'w';

// The flow-control window of each channel that carries preloaded files.
inline constexpr size_t kPreloadWindow = 2 << 20;

// The flow-control window of each node's channel. All of a job's nodes together have little more
// than 16 MiB on the way to a stalled reader.
constexpr size_t launcher_window(uint32_t node_count) {
  return std::min<size_t>(2 << 20, (16 << 20) / node_count);
}

}  // namespace rankd
