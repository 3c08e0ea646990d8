#include "lib/session/debuggers/mpir_symbols.h"

extern "C" {

MPIR_PROCDESC* MPIR_proctable = nullptr;
int MPIR_proctable_size = 0;
volatile int MPIR_being_debugged = 0;
volatile int MPIR_debug_state = 0;

// Debuggers check only that these symbols exist. The first says that rankrun is not a rank itself.
// The second says that rankrun releases the ranks, so the debugger need not attach to all of them.
int MPIR_i_am_starter = 0;
int MPIR_partial_attach_ok = 0;

// The empty assembly keeps a compiler from dropping the call, or moving a store past it.
[[gnu::noinline]] void MPIR_Breakpoint() { asm volatile("" ::: "memory"); }
}
