// An MPI program that takes its arguments as steps. "2@STEP" is for rank 2 alone.
//
//   init, finalize, barrier
//   world          prints the rank, the size, the sum of all ranks, the ranks on its node, APPNUM
//   abort=CODE     calls MPI_Abort
//   exit=CODE      exits at once
//   signal=NUMBER  raises the signal
//   run=COMMAND    waits for a shell command
//   print=TEXT     prints a line, and does not flush it
//   pause          sleeps until a signal ends it
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int number(const char* text) { return text ? (int)strtol(text, NULL, 10) : 0; }

static void describe_world(void) {
  int rank = 0;
  int size = 0;
  int sum = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

  MPI_Comm node = MPI_COMM_NULL;
  int neighbours = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &neighbours);
  MPI_Comm_free(&node);

  int* app = NULL;
  int has_app = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, (void*)&app, &has_app);
  printf("rank=%d size=%d sum=%d shared=%d app=%d\n", rank, size, sum, neighbours,
         has_app ? *app : -1);
  fflush(stdout);
}

// Gives false for a step that is unknown or fails.
static int take(const char* step, const char* value) {
  if (strcmp(step, "init") == 0) return MPI_Init(NULL, NULL) == MPI_SUCCESS;
  if (strcmp(step, "finalize") == 0) return MPI_Finalize() == MPI_SUCCESS;
  if (strcmp(step, "barrier") == 0) return MPI_Barrier(MPI_COMM_WORLD) == MPI_SUCCESS;
  if (strcmp(step, "abort") == 0) return MPI_Abort(MPI_COMM_WORLD, number(value)) == MPI_SUCCESS;
  if (strcmp(step, "exit") == 0) exit(number(value));
  if (strcmp(step, "run") == 0) return system(value) == 0;
  if (strcmp(step, "print") == 0) return printf("%s\n", value) > 0;
  if (strcmp(step, "pause") == 0) return pause() == 0;
  if (strcmp(step, "signal") == 0) {
    // The libraries' own handlers would print a backtrace first.
    signal(number(value), SIG_DFL);
    return raise(number(value)) == 0;
  }
  if (strcmp(step, "world") != 0) return 0;
  describe_world();
  return 1;
}

int main(int argc, char** argv) {
  const int rank = number(getenv("RANKD_RANK"));
  for (int index = 1; index < argc; ++index) {
    char* step = argv[index];
    char* equals = strchr(step, '=');
    if (equals) *equals = '\0';
    char* at = strchr(step, '@');
    if (at && number(step) != rank) continue;
    if (!take(at ? at + 1 : step, equals ? equals + 1 : "")) {
      fprintf(stderr, "steps: %s failed\n", step);
      return 99;
    }
  }
  return 0;
}
