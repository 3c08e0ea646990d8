// The channel between a shepherd and rankrun. It carries OutputBatch messages one way, and these
// the other.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace rankd {

// The first byte of a message: some of the input follows, the input has ended, or a v1::WindowSize
// follows.
inline constexpr char kInputData = 'd';
inline constexpr char kInputEnd = 'e';
inline constexpr char kInputWindow = 'w';

// That of each channel that carries preloaded files.
inline constexpr size_t kPreloadWindow = 1 << 20;

// The flow-control window of each node's channel. It is sized so that all of a job's nodes together
// have little more than 16 MiB on its way to a stalled reader.
constexpr size_t launcher_window(uint32_t node_count) {
  return std::min<size_t>(2 << 20, (16 << 20) / node_count);
}

}  // namespace rankd
