// A job that hangs: rank 1 waits for a message that nobody sends, and the others wait for rank 1.
// With the argument "crash", rank 1 writes through a null pointer instead.
#include <mpi.h>
#include <stdio.h>

static double* volatile halo;

static void receive_halo(void) {
  double edge = 0;
  MPI_Recv(&edge, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void clear_halo(void) { halo[0] = 0; }

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  puts("started");
  fflush(stdout);
  if (rank == 1 && argc > 1) clear_halo();
  if (rank == 1) receive_halo();
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
