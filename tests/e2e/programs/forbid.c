// forbid cpus|memory|new-calls COMMAND...: runs COMMAND where the kernel refuses something.
//
//   cpus, memory  that kind of binding, as under many containers' seccomp profiles
//   new-calls     pidfds, close_range and every other call that came after Linux 5.0
#include <errno.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <linux/wait.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define FAIL(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
// Skips that many rules unless the test holds.
#define WHEN(test, value, rules) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, rules)

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const unsigned call = strcmp(argv[1], "cpus") == 0 ? SYS_sched_setaffinity : SYS_set_mempolicy;
  struct sock_filter binding[] = {LOAD(nr), WHEN(BPF_JEQ, call, 1), FAIL(EPERM), ALLOW};
  // clang-format off
  struct sock_filter new_calls[] = {
      LOAD(nr),
      WHEN(BPF_JGE, SYS_pidfd_send_signal, 1), FAIL(ENOSYS),
      WHEN(BPF_JEQ, SYS_clone, 4), LOAD(args[0]), WHEN(BPF_JSET, CLONE_PIDFD, 1), FAIL(ENOSYS), ALLOW,
      WHEN(BPF_JEQ, SYS_waitid, 3), LOAD(args[0]), WHEN(BPF_JEQ, P_PIDFD, 1), FAIL(EINVAL),
      ALLOW,
  };
  // clang-format on
  struct sock_fprog filter = {sizeof(binding) / sizeof(binding[0]), binding};
  if (strcmp(argv[1], "new-calls") == 0) {
    filter = (struct sock_fprog){sizeof(new_calls) / sizeof(new_calls[0]), new_calls};
  }
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0) {
    execvp(argv[2], argv + 2);
  }
  perror("forbid");
  return 1;
}
