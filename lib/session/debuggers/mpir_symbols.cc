#include "lib/session/debuggers/mpir_symbols.h"

extern "C" {

MPIR_PROCDESC* MPIR_proctable = nullptr;
int MPIR_proctable_size = 0;
volatile int MPIR_being_debugged = 0;
volatile int MPIR_debug_state = 0;

// These two speak by existing: rankrun is not a rank itself, and it releases the ranks, so that the
// debugger need not attach to all of them.
int MPIR_i_am_starter = 0;
int MPIR_partial_attach_ok = 0;

// The empty assembly keeps a compiler from dropping the call, or moving a store past it.
[[gnu::noinline]] void MPIR_Breakpoint() { asm volatile("" ::: "memory"); }
}
