// Runs a shell command after MPI_Init, and only then makes a window in shared memory. Each rank
// prints what its neighbour has put there.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Barrier(MPI_COMM_WORLD);
  if (argc != 2 || system(argv[1]) != 0) MPI_Abort(MPI_COMM_WORLD, 2);

  int* own = NULL;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, (void*)&own,
                          &window);
  *own = 100 + rank;
  MPI_Win_fence(0, window);
  int* theirs = NULL;
  MPI_Aint bytes = 0;
  int unit = 0;
  MPI_Win_shared_query(window, (rank + 1) % size, &bytes, &unit, (void*)&theirs);
  printf("rank %d sees %d\n", rank, *theirs);
  MPI_Win_free(&window);
  MPI_Finalize();
  return 0;
}
