// Lets the programs and the unit tests run under AddressSanitizer and UBSan. The linker sends their
// calls of clone() here.
#include <sanitizer/asan_interface.h>

// The sanitizers and the linker dictate these names.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

// An abort, as from a failed assertion in a library, is reported like any other fault.
const char* __asan_default_options() { return "handle_abort=1"; }
const char* __ubsan_default_options() { return "print_stacktrace=1"; }

int __real_clone(int (*run)(void*), void* stack, int flags, void* argument, int* pidfd);

// spawn()'s child runs on a part of its parent's stack, and never returns from its functions. The
// guard zones around their variables would stay behind, where the parent's later calls trip on
// them.
int __wrap_clone(int (*run)(void*), void* stack, int flags, void* argument, int* pidfd) {
  const int pid = __real_clone(run, stack, flags, argument, pidfd);
  __asan_handle_no_return();
  return pid;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
