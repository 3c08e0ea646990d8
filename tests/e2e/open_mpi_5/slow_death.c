// Rank 1 dies in the way that a busy node sees it: its connections close well before it has ended.
#include <mpi.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int sum = 0;
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 1) {
    for (int fd = 3; fd < 256; ++fd) {
      struct sockaddr_storage peer;
      socklen_t size = sizeof(peer);
      if (getpeername(fd, (struct sockaddr*)&peer, &size) == 0 && peer.ss_family == AF_INET)
        shutdown(fd, SHUT_WR);
    }
    usleep(50000);
    raise(SIGKILL);
  }
  MPI_Recv(&sum, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return MPI_Finalize();
}
