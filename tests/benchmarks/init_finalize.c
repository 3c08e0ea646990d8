// init_finalize SIZE: the shortest MPI program. It fails unless its world has SIZE ranks, since
// ranks that each start a world of their own would be fast too.
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Finalize();
  return argc == 2 && size == atoi(argv[1]) ? 0 : 1;
}
