// Lets the programs run under ThreadSanitizer. The linker sends their calls of clone(), signal(),
// close() and dup2() here.
//
// spawn()'s child shares its parent's memory, and with it the sanitizer's tables of signal handlers
// and descriptors. It has handlers and descriptors of its own, so its changes must bypass those.
#include <sanitizer/tsan_interface.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

namespace {

// The child also shares this with the thread that started it, which is suspended meanwhile.
thread_local bool in_child = false;

}  // namespace

// The sanitizer, the linker and the C library dictate these names.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

// A daemon that was started without the tests' variables has nowhere to report, and so must end. By
// default every process would also sleep for a second as it exits.
const char* __tsan_default_options() { return "halt_on_error=1:atexit_sleep_ms=0"; }

// The C library's own clone(), under a name that the sanitizer does not intercept. ssignal() is the
// same for signal().
int __clone(int (*run)(void*), void* stack, int flags, void* argument, ...);

sighandler_t __real_signal(int number, sighandler_t handler);
int __real_close(int fd);
int __real_dup2(int from, int to);

// The sanitizer's clone() takes every child for a copy made by fork(). A fiber gives the child a
// call stack of its own to leave unfinished.
int __wrap_clone(int (*run)(void*), void* stack, int flags, void* argument, int* pidfd) {
  void* parent = __tsan_get_current_fiber();
  void* child = __tsan_create_fiber(0);
  __tsan_switch_to_fiber(child, 0);
  in_child = true;
  const int pid = __clone(run, stack, flags, argument, pidfd);
  in_child = false;
  __tsan_switch_to_fiber(parent, 0);
  __tsan_destroy_fiber(child);
  return pid;
}

sighandler_t __wrap_signal(int number, sighandler_t handler) {
  return in_child ? ssignal(number, handler) : __real_signal(number, handler);
}

int __wrap_close(int fd) {
  return in_child ? static_cast<int>(syscall(SYS_close, fd)) : __real_close(fd);
}

int __wrap_dup2(int from, int to) {
  return in_child ? static_cast<int>(syscall(SYS_dup3, from, to, 0)) : __real_dup2(from, to);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
