// Rank 1 dies. The others learn of it, shrink the world and sum over what is left.
#include <mpi.h>
// It needs mpi.h first.
#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>

int main(int argc, char** argv) {
  int rank = 0;
  int one = 1;
  int sum = 0;
  MPI_Comm survivors;
  MPI_Init(&argc, &argv);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) raise(SIGKILL);
  if (MPI_Barrier(MPI_COMM_WORLD) != MPI_SUCCESS) MPIX_Comm_revoke(MPI_COMM_WORLD);
  MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
  MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, survivors);
  printf("survivors=%d\n", sum);
  MPI_Finalize();
  return 0;
}
