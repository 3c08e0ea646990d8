// hello [CODE...]: each rank says where it is. Rank N exits with the Nth code, or with 0.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  int sum = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  const char* host = getenv("RANKD_HOST");
  printf("rank %d of %d on %s: the ranks add up to %d\n", rank, size, host ? host : "?", sum);
  MPI_Finalize();
  return rank + 1 < argc ? atoi(argv[rank + 1]) : 0;
}
