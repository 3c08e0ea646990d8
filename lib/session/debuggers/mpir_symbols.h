// The MPIR process acquisition interface, by which debuggers such as TotalView, DDT and STAT find a
// job's ranks. The debugger looks these names up in rankrun, and reads and writes its memory. The
// MPI Forum's document of that title fixes the names and the layout.
#pragma once

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

struct MPIR_PROCDESC {
  const char* host_name;
  const char* executable_name;
  int pid;
};

// One row for each rank, in rank order.
extern MPIR_PROCDESC* MPIR_proctable;
extern int MPIR_proctable_size;
// A debugger sets this to 1.
extern volatile int MPIR_being_debugged;
// Why MPIR_Breakpoint() is called.
extern volatile int MPIR_debug_state;

// Does nothing. A debugger sets a breakpoint here.
void MPIR_Breakpoint();
}
// NOLINTEND(readability-identifier-naming)

// The state in which every rank has started, and the table is complete.
inline constexpr int kMpirDebugSpawned = 1;
