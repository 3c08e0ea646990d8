#pragma once

#include <malloc.h>

namespace rankd {

// By default glibc hands large freed blocks back to the kernel, so each chunk of a stream of output
// would be faulted in anew. That costs more than all the copying.
inline void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  // Only the first arena can be trimmed in full. Call this before starting threads.
  mallopt(M_ARENA_MAX, 1);
}

// Gives the memory that keep_freed_memory() has kept back to the kernel.
inline void return_freed_memory() { malloc_trim(0); }

}  // namespace rankd
