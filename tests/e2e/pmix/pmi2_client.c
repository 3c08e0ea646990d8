// A client of Slurm's libpmi2. Each rank prints what it has learnt from the others.
//
//   pmi2_client          exchanges pairs, node attributes and a name
//   pmi2_client spawn    starts two more of itself
//   pmi2_client abort    aborts from rank 0
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void check(int status, const char* what) {
  if (status == PMI2_SUCCESS) return;
  printf("%s failed\n", what);
  exit(1);
}

static void exchange(int rank, int size, int app) {
  char key[PMI2_MAX_KEYLEN];
  char value[PMI2_MAX_VALLEN];
  char leader[PMI2_MAX_VALLEN];
  char port[PMI2_MAX_VALLEN];
  int length = 0;
  int found = 0;
  snprintf(key, sizeof key, "key-%d", rank);
  snprintf(value, sizeof value, "from;%d", rank);
  check(PMI2_KVS_Put(key, value), "put");
  if (strcmp(getenv("RANKD_LOCAL_RANK"), "0") == 0)
    check(PMI2_Info_PutNodeAttr("leader", key), "node put");
  if (rank == 0) check(PMI2_Nameserv_publish("service", NULL, "somewhere"), "publish");
  check(PMI2_Info_GetNodeAttr("leader", leader, sizeof leader, &found, 1), "node get");
  check(PMI2_KVS_Fence(), "fence");
  snprintf(key, sizeof key, "key-%d", (rank + 1) % size);
  check(PMI2_KVS_Get(NULL, PMI2_ID_NULL, key, value, sizeof value, &length), "get");
  check(PMI2_Nameserv_lookup("service", NULL, port, sizeof port), "lookup");
  printf("rank=%d size=%d app=%d next=%s leader=%s port=%s\n", rank, size, app, value, leader,
         port);
  check(PMI2_KVS_Fence(), "fence");
}

static void spawn(const char* program) {
  const char* arguments[] = {"two words"};
  const char** lists[] = {arguments};
  int argument_count = 1;
  const int size = 2;
  const int info_count = 0;
  int errors[2];
  check(PMI2_Job_Spawn(1, &program, &argument_count, lists, &size, &info_count, NULL, 0, NULL, NULL,
                       0, errors),
        "spawn");
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  int spawned = 0;
  int size = 0;
  int rank = 0;
  int app = 0;
  check(PMI2_Init(&spawned, &size, &rank, &app), "init");
  if (spawned) {
    printf("child %d of %d: %s\n", rank, size, mode);
  } else if (strcmp(mode, "spawn") == 0) {
    spawn(argv[0]);
  } else if (strcmp(mode, "abort") == 0) {
    if (rank == 0) PMI2_Abort(1, "out of luck");
    pause();
  } else {
    exchange(rank, size, app);
  }
  return PMI2_Finalize();
}
