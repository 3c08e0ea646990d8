// For LD_PRELOAD: a user database that does not answer for one user, "slow" with uid 61009, while
// the file $DIRECTORY_LOCK is locked. It adds a line to that file when it is asked.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { kSlowUid = 61009 };

static int answer_slowly(struct passwd* entry, struct passwd** found) {
  const int lock = open(getenv("DIRECTORY_LOCK"), O_WRONLY | O_APPEND | O_CLOEXEC);
  dprintf(lock, "asked\n");
  flock(lock, LOCK_SH);
  close(lock);
  *entry = (struct passwd){"slow", "x", kSlowUid, kSlowUid, "", "/", "/bin/sh"};
  *found = entry;
  return 0;
}

int getpwuid_r(uid_t uid, struct passwd* entry, char* room, size_t size, struct passwd** found) {
  if (uid == kSlowUid) return answer_slowly(entry, found);
  __typeof__(getpwuid_r)* real = dlsym(RTLD_NEXT, "getpwuid_r");
  return real(uid, entry, room, size, found);
}

int getpwnam_r(const char* name, struct passwd* entry, char* room, size_t size,
               struct passwd** found) {
  if (strcmp(name, "slow") == 0) return answer_slowly(entry, found);
  __typeof__(getpwnam_r)* real = dlsym(RTLD_NEXT, "getpwnam_r");
  return real(name, entry, room, size, found);
}
