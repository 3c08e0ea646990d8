// Makes a communicator from the world's process set, without MPI_Init.
#include <mpi.h>
#include <stdio.h>

int main(void) {
  MPI_Session session;
  MPI_Group group;
  MPI_Comm world;
  int one = 1;
  int sum = 0;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  if (MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_RETURN, &world) ==
      MPI_SUCCESS) {
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, world);
    printf("size=%d\n", sum);
    MPI_Comm_free(&world);
  } else {
    puts("refused");
  }
  MPI_Group_free(&group);
  MPI_Session_finalize(&session);
  return 0;
}
