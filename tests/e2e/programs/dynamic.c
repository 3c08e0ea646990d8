// MPI's dynamic processes. Each mode ends by merging both sides and summing over them.
//
//   dynamic spawn COUNT [CHILD_CODE | crash | missing]
//   dynamic accept NAME
//   dynamic connect NAME
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void sum_over_both(MPI_Comm* other, int high, const char* role) {
  MPI_Comm both;
  int size = 0;
  int one = 1;
  int sum = 0;
  MPI_Intercomm_merge(*other, high, &both);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, both);
  printf("%s world=%d merged=%d\n", role, size, sum);
  MPI_Comm_free(&both);
  MPI_Comm_disconnect(other);
}

int main(int argc, char** argv) {
  MPI_Comm other;
  char port[MPI_MAX_PORT_NAME] = "";
  int rank = 0;
  int code = 0;
  const char* fate = argc > 3 ? argv[3] : "0";
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_get_parent(&other);
  if (other != MPI_COMM_NULL) {
    if (rank == 1 && strcmp(fate, "crash") == 0) raise(SIGKILL);
    sum_over_both(&other, 1, "child");
    code = rank == 1 ? atoi(fate) : 0;
  } else if (strcmp(argv[1], "spawn") == 0) {
    MPI_Comm_spawn(strcmp(fate, "missing") == 0 ? "./missing" : argv[0], argv + 1, atoi(argv[2]),
                   MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    sum_over_both(&other, 0, "parent");
  } else if (strcmp(argv[1], "accept") == 0) {
    if (rank == 0) {
      MPI_Open_port(MPI_INFO_NULL, port);
      MPI_Publish_name(argv[2], MPI_INFO_NULL, port);
      puts("published");
      fflush(stdout);
    }
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    if (rank == 0) MPI_Unpublish_name(argv[2], MPI_INFO_NULL, port);
    sum_over_both(&other, 0, "server");
  } else {
    if (rank == 0) MPI_Lookup_name(argv[2], MPI_INFO_NULL, port);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    sum_over_both(&other, 1, "client");
  }
  MPI_Finalize();
  return code;
}
