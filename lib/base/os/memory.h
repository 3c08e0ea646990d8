#pragma once

#include <malloc.h>

namespace rankd {

// By default glibc hands large freed blocks back to the kernel, so each chunk of a stream of output
// would be faulted in anew. That costs more than all the copying.
inline void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  // Only malloc's first arena can be trimmed in full, so use no other. This must be set before any
  // thread starts.
  mallopt(M_ARENA_MAX, 1);
}

// Returns to the kernel the free memory that keep_freed_memory() makes malloc keep.
inline void return_freed_memory() { malloc_trim(0); }

}  // namespace rankd
