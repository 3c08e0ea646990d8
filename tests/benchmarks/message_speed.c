// For two ranks. Prints the microseconds of half a ping-pong and of an allreduce, both of 8 bytes.
// Each is the median of many short batches, so that an interruption of the machine does not count.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { kBatches = 51, kRepeats = 500 };

static void ping_pong(int rank) {
  double value = 0;
  if (rank == 0) MPI_Send(&value, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
  MPI_Recv(&value, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank == 1) MPI_Send(&value, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
}

static void allreduce(int rank) {
  const double mine = rank;
  double sum = 0;
  MPI_Allreduce(&mine, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static int compare(const void* left, const void* right) {
  return (*(const double*)left > *(const double*)right) -
         (*(const double*)left < *(const double*)right);
}

static double microseconds(void (*operation)(int), int rank) {
  double times[kBatches];
  for (int batch = 0; batch < kBatches; ++batch) {
    const double start = MPI_Wtime();
    for (int repeat = 0; repeat < kRepeats; ++repeat) operation(rank);
    times[batch] = (MPI_Wtime() - start) * 1e6 / kRepeats;
  }
  qsort(times, kBatches, sizeof(times[0]), compare);
  return times[kBatches / 2];
}

int main(int argc, char** argv) {
  int rank = 0;
  int size = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size != 2) MPI_Abort(MPI_COMM_WORLD, 1);
  const double one_way = microseconds(ping_pong, rank) / 2;
  const double reduction = microseconds(allreduce, rank);
  if (rank == 0) printf("%f %f\n", one_way, reduction);
  return MPI_Finalize();
}
