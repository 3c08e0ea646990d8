// probe MEBIBYTES: touches that much memory, and prints its rank, the CPUs that the kernel lets it
// use, and the NUMA nodes that the pages are on. The last two are bit masks.
#define _GNU_SOURCE
#include <linux/mempolicy.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char** argv) {
  cpu_set_t allowed;
  if (argc != 2 || sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return 2;
  unsigned cpus = 0;
  for (unsigned cpu = 0; cpu < 32; ++cpu) cpus |= CPU_ISSET(cpu, &allowed) ? 1U << cpu : 0;

  const size_t bytes = strtoul(argv[1], NULL, 10) << 20;
  char* memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return 2;
  unsigned nodes = 0;
  for (size_t at = 0; at < bytes; at += getpagesize()) {
    int node = 0;
    memory[at] = 1;
    if (syscall(SYS_get_mempolicy, &node, NULL, 0, memory + at, MPOL_F_NODE | MPOL_F_ADDR) != 0) {
      return 2;
    }
    nodes |= 1U << node;
  }
  printf("%s %u %u\n", getenv("RANKD_RANK"), cpus, nodes);
  return 0;
}
