// An MPI rank that says when it has started, and then sleeps until it is stopped.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static void wait_for_the_end(void) {
  puts("waiting");
  fflush(stdout);
  for (;;) pause();
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  wait_for_the_end();
}
