// allreduce_wait: MPI_Init, one collective and MPI_Finalize. Rank 0 then prints the number of
// ranks that took part, and waits for the end of its input, so that the daemons can be measured.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int one = 1;
  int count = 0;
  MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Finalize();
  if (rank != 0) return 0;
  printf("%d\n", count);
  fflush(stdout);
  return getchar() == EOF ? 0 : 1;
}
