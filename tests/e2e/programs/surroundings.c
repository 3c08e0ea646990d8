// Prints what a launcher decides for an MPI process, as lines of "KIND NAME=VALUE": the library's
// control variables, MPI_INFO_ENV, limits, signal dispositions, and whether Open MPI takes the node
// for oversubscribed. Only the last rank prints.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/resource.h>

enum { kLongestName = 256, kLongestValue = 4096 };

static void print_control_variable(int index) {
  char name[kLongestName];
  int name_size = sizeof(name);
  int no_size = 0;
  int verbosity = 0;
  int binding = 0;
  int scope = 0;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_T_enum choices = MPI_T_ENUM_NULL;
  MPI_T_cvar_handle handle = MPI_T_CVAR_HANDLE_NULL;
  int count = 0;
  if (MPI_T_cvar_get_info(index, name, &name_size, &verbosity, &type, &choices, NULL, &no_size,
                          &binding, &scope) != MPI_SUCCESS ||
      binding != MPI_T_BIND_NO_OBJECT ||
      MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) != MPI_SUCCESS) {
    return;
  }
  // Every number fits in the first, and is read whole because the rest stays 0.
  union {
    long long number;
    char text[kLongestValue];
  } value = {.text = ""};
  if (count < kLongestValue && MPI_T_cvar_read(handle, &value) == MPI_SUCCESS) {
    if (type == MPI_CHAR) {
      printf("cvar %s=%s\n", name, value.text);
    } else {
      printf("cvar %s=%lld\n", name, value.number);
    }
  }
  MPI_T_cvar_handle_free(&handle);
}

static void print_info(void) {
  int count = 0;
  MPI_Info_get_nkeys(MPI_INFO_ENV, &count);
  for (int index = 0; index < count; ++index) {
    char key[MPI_MAX_INFO_KEY + 1];
    char value[MPI_MAX_INFO_VAL + 1];
    int found = 0;
    MPI_Info_get_nthkey(MPI_INFO_ENV, index, key);
    MPI_Info_get(MPI_INFO_ENV, key, MPI_MAX_INFO_VAL, value, &found);
    printf("info %s=%s\n", key, value);
  }
}

int main(int argc, char** argv) {
  // Before MPI_Init changes them.
  struct sigaction actions[NSIG] = {0};
  struct rlimit limits[RLIM_NLIMITS];
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  for (int number = 1; number < NSIG; ++number) sigaction(number, NULL, &actions[number]);
  for (int limit = 0; limit < RLIM_NLIMITS; ++limit) getrlimit(limit, &limits[limit]);

  int level = 0;
  int rank = 0;
  int size = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank == size - 1) {
    int* universe = NULL;
    int has_universe = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, (void*)&universe, &has_universe);
    printf("world size=%d\nworld universe=%d\n", size, has_universe ? *universe : 0);
    const bool* oversubscribed = dlsym(RTLD_DEFAULT, "ompi_mpi_oversubscribed");
    if (oversubscribed) printf("world oversubscribed=%d\n", *oversubscribed);
    for (int number = 1; number < NSIG; ++number) {
      printf("signal %d=ignored %d, blocked %d\n", number, actions[number].sa_handler == SIG_IGN,
             sigismember(&blocked, number));
    }
    for (int limit = 0; limit < RLIM_NLIMITS; ++limit) {
      printf("limit %d=%lld\n", limit, (long long)limits[limit].rlim_cur);
    }
    print_info();
    int count = 0;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    MPI_T_cvar_get_num(&count);
    for (int index = 0; index < count; ++index) print_control_variable(index);
    fflush(stdout);
    MPI_T_finalize();
  }
  return MPI_Finalize();
}
