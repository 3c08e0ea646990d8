// A rank of a chaos job. It notes all that it does in a trace, a file that the job's ranks share,
// so that the oracle knows the truth without asking the runtime.
//
//   rank TRACE TASK LINES PAUSE_MS ENDS
//
// It pauses, does the task, prints a line with the task's result, prints LINES numbered lines and
// one on stderr, and ends. Each line starts with the rank's label: "a" for rank 0, or "A" if it was
// spawned. ENDS has a character for each rank: a digit to exit with, "k" to be killed, or "w" to
// wait for a signal.
//
// The tasks are "none" and "read"; WITH_MPI, "sum" and "spawn"; and WITH_PMIX, "fence".
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif
#ifdef WITH_PMIX
#include <pmix.h>
#endif

enum { kBlockBytes = 4096, kLongestLine = 256, kSpawnedRanks = 2, kFailure = 99 };

static int trace;
static char label;
static char result[kLongestLine] = "ready";

static void put(int fd, const char* bytes, size_t size) {
  if (write(fd, bytes, size) != (ssize_t)size) exit(kFailure);
}

static void note(const char* event, long value) {
  char line[kLongestLine];
  put(trace, line, snprintf(line, sizeof(line), "%c %s %ld\n", label, event, value));
}

static void print(int fd, const char* bytes, size_t size) {
  put(fd, bytes, size);
  note(fd == STDOUT_FILENO ? "stdout" : "stderr", (long)size);
}

// Like stdio, it writes blocks that end in mid-line. It pauses after the first.
static void print_lines(int count, int pause_ms) {
  char block[kBlockBytes + kLongestLine];
  size_t size = snprintf(block, sizeof(block), "%c result %s\n", label, result);
  put(trace, block, size);
  for (int number = 0; number < count; ++number) {
    size += sprintf(block + size, "%c %d %0*d\n", label, number, 1 + number * 7 % 150, 0);
    if (size < kBlockBytes) continue;
    print(STDOUT_FILENO, block, kBlockBytes);
    size -= kBlockBytes;
    memmove(block, block + kBlockBytes, size);
    usleep(1000 * pause_ms);
    pause_ms = 0;
  }
  print(STDOUT_FILENO, block, size);
  print(STDERR_FILENO, block, sprintf(block, "%c on stderr\n", label));
}

// The checksum is Adler-32.
static void read_input(void) {
  long size = 0;
  unsigned low = 1;
  unsigned high = 0;
  for (int byte = getchar(); byte != EOF; byte = getchar(), ++size) {
    low = (low + byte) % 65521;
    high = (high + low) % 65521;
  }
  sprintf(result, "read %ld %u", size, high << 16 | low);
}

#ifdef WITH_MPI
static void sum_ranks(MPI_Comm group) {
  int rank = 0;
  int size = 0;
  int sum = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_rank(group, &rank);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, group);
  sprintf(result, "world %d sum %d", size, sum);
}

static void use_mpi(char** argv, int pause_ms) {
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm both = MPI_COMM_NULL;
  MPI_Init(NULL, NULL);
  MPI_Comm_get_parent(&other);
  usleep(1000 * pause_ms);
  const int is_child = other != MPI_COMM_NULL;
  if (strcmp(argv[2], "spawn") == 0) {
    char* arguments[] = {argv[1], "spawned", argv[3], "0", "00", NULL};
    MPI_Comm_spawn(argv[0], arguments, kSpawnedRanks, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                   MPI_ERRCODES_IGNORE);
  }
  if (other == MPI_COMM_NULL) {
    sum_ranks(MPI_COMM_WORLD);
  } else {
    MPI_Intercomm_merge(other, is_child, &both);
    sum_ranks(both);
    MPI_Comm_free(&both);
    MPI_Comm_disconnect(&other);
  }
  MPI_Finalize();
}
#endif

#ifdef WITH_PMIX
// Ranks 1 and 2 meet without rank 0, whose node is the root of the job's tree.
static void use_pmix(char end, int pause_ms) {
  pmix_proc_t me;
  if (PMIx_Init(&me, NULL, 0) != PMIX_SUCCESS) exit(kFailure);
  usleep(1000 * pause_ms);
  if (me.rank > 0) {
    pmix_proc_t both[] = {me, me};
    both[0].rank = 1;
    both[1].rank = 2;
    sprintf(result, "fence %d", PMIx_Fence(both, 2, NULL, 0));
  }
  if (end != 'k') PMIx_Finalize(NULL, 0);
}
#endif

int main(int argc, char** argv) {
  if (argc != 6) return kFailure;
  const int rank = atoi(getenv("RANKD_RANK"));
  const int pause_ms = atoi(argv[4]);
  const char end = argv[5][rank];
  label = (char)((strcmp(argv[2], "spawned") == 0 ? 'A' : 'a') + rank);
  trace = open(argv[1], O_WRONLY | O_APPEND | O_CLOEXEC);
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  note("start", now.tv_sec * 1000 + now.tv_nsec / 1000000);
  note("shepherd", getppid());
  // With a large pipe, a rank can exit while much of its output has yet to leave the node.
  fcntl(STDOUT_FILENO, F_SETPIPE_SZ, 1 << 20);

  usleep(1000 * pause_ms);
  if (strcmp(argv[2], "read") == 0) read_input();
#ifdef WITH_MPI
  use_mpi(argv, pause_ms);
#endif
#ifdef WITH_PMIX
  use_pmix(end, pause_ms);
#endif
  print_lines(atoi(argv[3]), pause_ms);
  if (end == 'k') raise(SIGKILL);
  if (end == 'w') pause();
  return end - '0';
}
