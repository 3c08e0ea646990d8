// A parent spawns two jobs, one after the other. It and the elder then form an intercommunicator
// with the younger, so ranks talk that no spawn or connect has brought together.
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { kTag = 3 };

static MPI_Comm spawn_pair(char* program, char* role) {
  char* arguments[] = {role, NULL};
  MPI_Comm children;
  MPI_Comm_spawn(program, arguments, 2, MPI_INFO_NULL, 0, MPI_COMM_SELF, &children,
                 MPI_ERRCODES_IGNORE);
  return children;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const char* role = argc > 1 ? argv[1] : "parent";
  const int is_parent = argc == 1;
  // With the elder and with the younger, for the parent. A child has only the first.
  MPI_Comm links[2];
  MPI_Comm merged[2] = {MPI_COMM_NULL, MPI_COMM_NULL};
  for (int at = 0; at <= is_parent; ++at) {
    MPI_Comm_get_parent(&links[at]);
    if (is_parent) links[at] = spawn_pair(argv[0], at == 0 ? "elder" : "younger");
    MPI_Intercomm_merge(links[at], !is_parent, &merged[at]);
  }
  MPI_Comm across;
  if (strcmp(role, "younger") == 0) {
    MPI_Intercomm_create(MPI_COMM_WORLD, 0, merged[0], 0, kTag, &across);
  } else {
    MPI_Intercomm_create(merged[0], 0, merged[1], 1, kTag, &across);
  }
  const int ones[] = {1, 1, 1};
  int heard[] = {0, 0, 0};
  int* universe = NULL;
  int is_set = 0;
  MPI_Alltoall(ones, 1, MPI_INT, heard, 1, MPI_INT, across);
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, (void*)&universe, &is_set);
  printf("%s: %d others, universe %d\n", role, heard[0] + heard[1] + heard[2],
         is_set ? *universe : 0);
  MPI_Comm_free(&across);
  for (int at = 0; at <= is_parent; ++at) {
    MPI_Comm_free(&merged[at]);
    MPI_Comm_disconnect(&links[at]);
  }
  return MPI_Finalize();
}
