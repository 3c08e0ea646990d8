// System call numbers and flags that older systems' headers lack, so that a program built there can
// still use the calls on a newer kernel. The numbers are the same on every architecture except
// Alpha and MIPS.
#pragma once

#include <sched.h>
#include <sys/syscall.h>

#ifndef SYS_pidfd_send_signal
#define SYS_pidfd_send_signal 424
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef CLONE_PIDFD
#define CLONE_PIDFD 0x1000
#endif
