// A bare PMIx client, for the upcalls that no MPI call reaches. The argument names what to try.
#include <pmix.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kOwnEvent = PMIX_EXTERNAL_ERR_BASE - 1 };

static pmix_proc_t me;
static sem_t heard;

static void must(pmix_status_t status) {
  if (status >= 0 || status == PMIX_OPERATION_SUCCEEDED) return;
  fprintf(stderr, "rank %u: %s\n", me.rank, PMIx_Error_string(status));
  exit(1);
}

static void fence(void) { must(PMIx_Fence(NULL, 0, NULL, 0)); }

static pmix_info_t info_of(const char* key, const void* value, pmix_data_type_t type) {
  pmix_info_t info = {0};
  PMIx_Info_load(&info, key, value, type);
  return info;
}

static void on_event(size_t id, pmix_status_t code, const pmix_proc_t* source, pmix_info_t* infos,
                     size_t count, pmix_info_t* results, size_t result_count,
                     pmix_event_notification_cbfunc_fn_t done, void* context) {
  (void)id, (void)code, (void)results, (void)result_count;
  for (size_t at = 0; at < count; ++at) {
    if (strcmp(infos[at].key, "news") == 0) {
      printf("rank %u heard %s from %u\n", me.rank, infos[at].value.data.string, source->rank);
    } else if (strcmp(infos[at].key, PMIX_EVENT_AFFECTED_PROC) == 0) {
      printf("rank %u heard that %u died\n", me.rank, infos[at].value.data.proc->rank);
    }
  }
  done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, context);
  sem_post(&heard);
}

static void listen_for(pmix_status_t code) {
  must(PMIx_Register_event_handler(&code, 1, NULL, 0, on_event, NULL, NULL));
  fence();
}

static void try_event(void) {
  listen_for(kOwnEvent);
  pmix_info_t news = info_of("news", "hello", PMIX_STRING);
  if (me.rank == 0) {
    must(PMIx_Notify_event(kOwnEvent, &me, PMIX_RANGE_NAMESPACE, &news, 1, NULL, NULL));
  } else {
    sem_wait(&heard);
  }
  fence();
}

static void try_death(void) {
  listen_for(PMIX_ERR_PROC_TERM_WO_SYNC);
  // Everyone has left the fence once everyone has published.
  char key[PMIX_MAX_KEYLEN];
  snprintf(key, sizeof(key), "ready-%u", me.rank);
  pmix_info_t ready = info_of(key, "yes", PMIX_STRING);
  must(PMIx_Publish(&ready, 1));
  if (me.rank == 1) {
    const bool yes = true;
    pmix_info_t wait = info_of(PMIX_WAIT, &yes, PMIX_BOOL);
    pmix_pdata_t others[] = {{.key = "ready-0"}, {.key = "ready-2"}, {.key = "ready-3"}};
    must(PMIx_Lookup(others, 3, &wait, 1));
    raise(SIGKILL);
  }
  sem_wait(&heard);
  printf("rank %u fence %s\n", me.rank, PMIx_Fence(NULL, 0, NULL, 0) < 0 ? "failed" : "passed");
}

static const char* verdict(pmix_status_t status) {
  return status == PMIX_ERR_TIMEOUT ? "timed out" : status < 0 ? "failed" : "passed";
}

static void on_fence(pmix_status_t status, void* name) {
  printf("%s %s\n", (const char*)name, verdict(status));
  sem_post(&heard);
}

// Rank 1 never enters the fence in which the others wait. It dies, or stays away past their limit.
static void try_absence(bool dies) {
  const bool yes = true;
  const int seconds = 1;
  pmix_info_t wait = info_of(PMIX_WAIT, &yes, PMIX_BOOL);
  pmix_info_t limit = info_of(PMIX_TIMEOUT, &seconds, PMIX_INT);
  fence();
  if (me.rank == 1) {
    pmix_pdata_t others[] = {{.key = "ready-0"}, {.key = "ready-2"}, {.key = "ready-3"}};
    must(PMIx_Lookup(others, 3, &wait, 1));
    if (dies) raise(SIGKILL);
    pmix_info_t seen = info_of("seen", "yes", PMIX_STRING);
    must(PMIx_Publish(&seen, 1));
    return;
  }
  must(PMIx_Fence_nb(NULL, 0, &limit, dies ? 0 : 1, on_fence, "fence"));
  if (!dies) sem_wait(&heard);
  char key[PMIX_MAX_KEYLEN];
  snprintf(key, sizeof(key), "ready-%u", me.rank);
  pmix_info_t ready = info_of(key, "yes", PMIX_STRING);
  must(PMIx_Publish(&ready, 1));
  pmix_pdata_t seen = {.key = "seen"};
  if (dies) sem_wait(&heard);
  if (!dies) must(PMIx_Lookup(&seen, 1, &wait, 1));
}

static void look_up(const char* when, pmix_info_t* directives, size_t count) {
  pmix_pdata_t found = {.key = "colour"};
  const pmix_status_t status = PMIx_Lookup(&found, 1, directives, count);
  // Each release of OpenPMIx has its own words for these.
  const char* failure = status == PMIX_ERR_NOT_FOUND ? "NOT-FOUND"
                        : status == PMIX_ERR_TIMEOUT ? "TIMEOUT"
                                                     : PMIx_Error_string(status);
  printf("%s: %s\n", when, status == PMIX_SUCCESS ? found.value.data.string : failure);
}

static void try_names(void) {
  const bool yes = true;
  const int seconds = 1;
  pmix_info_t wait[] = {info_of(PMIX_WAIT, &yes, PMIX_BOOL),
                        info_of(PMIX_TIMEOUT, &seconds, PMIX_INT)};
  pmix_info_t colour = info_of("colour", "green", PMIX_STRING);
  if (me.rank == 1) look_up("before", wait, 2);
  fence();
  if (me.rank == 0) must(PMIx_Publish(&colour, 1));
  if (me.rank == 1) look_up("during", wait, 1);
  fence();
  if (me.rank == 0) {
    printf("again: %s\n", PMIx_Publish(&colour, 1) == PMIX_ERR_DUPLICATE_KEY ? "taken" : "?");
    must(PMIx_Unpublish(NULL, NULL, 0));
  }
  fence();
  if (me.rank == 1) look_up("after", NULL, 0);
}

static pmix_status_t query(char* key, pmix_info_t** results) {
  char* keys[] = {key, NULL};
  pmix_info_t job = info_of(PMIX_NSPACE, me.nspace, PMIX_STRING);
  pmix_query_t question = {keys, &job, 1};
  size_t count = 0;
  return PMIx_Query_info(&question, 1, results, &count);
}

static void try_query(void) {
  fence();
  if (me.rank != 0) return;
  pmix_info_t* results = NULL;
  must(query(PMIX_QUERY_NAMESPACES, &results));
  printf("namespaces %s\n", strcmp(results->value.data.string, me.nspace) == 0 ? "ours" : "?");
  must(query(PMIX_QUERY_PROC_TABLE, &results));
  const pmix_proc_info_t* rows = results->value.data.darray->array;
  for (size_t at = 0; at < results->value.data.darray->size; ++at) {
    printf("row %u %s %d\n", rows[at].proc.rank, rows[at].hostname, rows[at].pid);
  }
  printf("unknown %s\n", query("no.such.key", &results) < 0 ? "refused" : "answered");
}

// Fences until the file exists.
static void try_fences(const char* file) {
  while (access(file, F_OK) != 0) fence();
  puts("fenced");
}

static void try_log(void) {
  pmix_info_t out = info_of(PMIX_LOG_STDOUT, "to stdout", PMIX_STRING);
  pmix_info_t err = info_of(PMIX_LOG_STDERR, "to stderr", PMIX_STRING);
  must(PMIx_Log(&out, 1, NULL, 0));
  must(PMIx_Log(&err, 1, NULL, 0));
}

static void on_signal(int number) {
  (void)number;
  sem_post(&heard);
}

static void try_control(void) {
  signal(SIGUSR1, on_signal);
  fence();
  pmix_proc_t target = me;
  target.rank = 1;
  const int number = SIGUSR1;
  pmix_info_t order = info_of(PMIX_JOB_CTRL_SIGNAL, &number, PMIX_INT);
  pmix_info_t* results = NULL;
  size_t count = 0;
  if (me.rank == 0) must(PMIx_Job_control(&target, 1, &order, 1, &results, &count));
  while (me.rank == 1 && sem_wait(&heard) != 0) continue;
  fence();
  printf("rank %u %s\n", me.rank, me.rank == 1 || sem_trywait(&heard) == 0 ? "signalled" : "not");
}

static void try_group(void) {
  pmix_proc_t members[] = {me, me};
  members[0].rank = 0;
  members[1].rank = 1;
  const bool yes = true;
  pmix_info_t wanted = info_of(PMIX_GROUP_ASSIGN_CONTEXT_ID, &yes, PMIX_BOOL);
  pmix_info_t* results = NULL;
  size_t count = 0;
  must(PMIx_Group_construct("pair", members, 2, &wanted, 1, &results, &count));
  for (size_t at = 0; at < count; ++at) {
    if (strcmp(results[at].key, PMIX_GROUP_CONTEXT_ID) != 0) continue;
    printf("context %zu\n", results[at].value.data.size);
  }
  must(PMIx_Group_destruct("pair", NULL, 0));
}

// Each rank puts that many KiB of noise, and checks its neighbour's after a fence.
static void try_bulk(size_t kib) {
  pmix_value_t value = {.type = PMIX_BYTE_OBJECT};
  value.data.bo.size = kib << 10;
  value.data.bo.bytes = malloc(value.data.bo.size);
  // PMIx would compress anything regular.
  srand(me.rank + 1);
  for (size_t at = 0; at < value.data.bo.size; ++at) value.data.bo.bytes[at] = (char)rand();
  must(PMIx_Put(PMIX_GLOBAL, "bulk", &value));
  must(PMIx_Commit());
  const bool yes = true;
  pmix_info_t collect = info_of(PMIX_COLLECT_DATA, &yes, PMIX_BOOL);
  must(PMIx_Fence(NULL, 0, &collect, 1));

  pmix_proc_t next = me;
  next.rank = (me.rank + 1) % atoi(getenv("RANKD_SIZE"));
  pmix_value_t* theirs = NULL;
  must(PMIx_Get(&next, "bulk", NULL, 0, &theirs));
  size_t right = 0;
  srand(next.rank + 1);
  for (size_t at = 0; at < theirs->data.bo.size; ++at)
    right += theirs->data.bo.bytes[at] == (char)rand();
  printf("%zu KiB\n", right >> 10);
  fence();
}

static pmix_value_t* fact(pmix_rank_t rank, const char* key) {
  pmix_proc_t proc = me;
  proc.rank = rank;
  pmix_value_t* value = NULL;
  must(PMIx_Get(&proc, key, NULL, 0, &value));
  return value;
}

// Where this rank and the last are.
static void try_places(void) {
  const pmix_rank_t last = fact(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE)->data.uint32 - 1;
  const pmix_rank_t ranks[] = {me.rank, last};
  for (size_t at = 0; at < 2; ++at) {
    printf("rank %u: %s, local rank %u\n", ranks[at], fact(ranks[at], PMIX_HOSTNAME)->data.string,
           fact(ranks[at], PMIX_LOCAL_RANK)->data.uint16);
  }
  printf("app %u, %s\n", fact(me.rank, PMIX_APPNUM)->data.uint32,
         fact(me.rank, PMIX_CPUSET)->data.string);
}

// Rank 0 gets rank 2's data, and asks where that rank is and who is on each of the hosts.
static void try_neighbours(char** hosts) {
  pmix_value_t word = {.type = PMIX_STRING, .data.string = "here"};
  must(PMIx_Put(PMIX_GLOBAL, "word", &word));
  must(PMIx_Commit());
  if (me.rank == 0) {
    printf("rank 2 is %s", fact(2, "word")->data.string);
    printf(": %s, local rank %u\n", fact(2, PMIX_HOSTNAME)->data.string,
           fact(2, PMIX_LOCAL_RANK)->data.uint16);
    for (; *hosts != NULL; ++hosts) {
      pmix_proc_t* peers = NULL;
      size_t count = 0;
      PMIx_Resolve_peers(*hosts, me.nspace, &peers, &count);
      printf("on %s:", *hosts);
      for (size_t at = 0; at < count; ++at) printf(" %u", peers[at].rank);
      printf("\n");
    }
  }
  fence();
}

static void try_keys(void) {
  const char* texts[] = {
      PMIX_NODE_LIST, PMIX_ALLOCATED_NODELIST, PMIX_WDIR, PMIX_MAPBY, PMIX_RANKBY, PMIX_BINDTO,
      PMIX_ANL_MAP};
  for (size_t at = 0; at < sizeof(texts) / sizeof(*texts); ++at)
    printf("%s ", fact(PMIX_RANK_WILDCARD, texts[at])->data.string);
  printf("%s local=%zu", fact(me.rank, PMIX_WDIR)->data.string,
         fact(PMIX_RANK_WILDCARD, PMIX_LOCAL_PROCS)->data.darray->size);
  printf(" server=%.12s.%u", fact(PMIX_RANK_WILDCARD, PMIX_SERVER_NSPACE)->data.string,
         fact(PMIX_RANK_WILDCARD, PMIX_SERVER_RANK)->data.rank);
  printf(" package_rank=%u folder=%s\n", fact(me.rank, PMIX_PACKAGE_RANK)->data.uint16,
         access(fact(me.rank, PMIX_PROCDIR)->data.string, W_OK) == 0 ? "yes" : "no");
}

static void try_process_sets(void) {
  if (me.rank != 0) return;
  pmix_info_t* results = NULL;
  must(query(PMIX_QUERY_PSET_NAMES, &results));
  printf("names %s\n", results->value.data.string);
  char* keys[] = {PMIX_QUERY_PSET_MEMBERSHIP, NULL};
  pmix_info_t name = info_of(PMIX_PSET_NAME, "sea", PMIX_STRING);
  pmix_query_t question = {keys, &name, 1};
  size_t count = 0;
  must(PMIx_Query_info(&question, 1, &results, &count));
  const pmix_proc_t* members = results->value.data.darray->array;
  for (size_t at = 0; at < results->value.data.darray->size; ++at)
    printf("sea has %u\n", members[at].rank);
}

static void commit_number(const char* key) {
  pmix_value_t value = {.type = PMIX_INT, .data.integer = 7};
  must(PMIx_Put(PMIX_GLOBAL, key, &value));
  must(PMIx_Commit());
}

static const char* outcome(pmix_status_t status) {
  return status == PMIX_ERR_TIMEOUT ? "timed out" : status < 0 ? "failed" : "passed";
}

static void on_late_value(pmix_status_t status, pmix_value_t* value, void* context) {
  (void)context;
  printf("late key %d\n", status == PMIX_SUCCESS ? value->data.integer : status);
  sem_post(&heard);
}

// Rank 1 stays away from rank 0's calls until rank 0 has seen them time out.
static void try_lateness(void) {
  const bool yes = true;
  const int seconds = 1;
  pmix_info_t limit = info_of(PMIX_TIMEOUT, &seconds, PMIX_INT);
  pmix_proc_t pair[] = {me, me};
  pair[0].rank = 0;
  pair[1].rank = 1;
  commit_number("early");
  fence();
  if (me.rank == 0) {
    pmix_value_t* value = NULL;
    printf("get %s\n", outcome(PMIx_Get(&pair[1], "absent", &limit, 1, &value)));
    must(PMIx_Get_nb(&pair[1], "late", NULL, 0, on_late_value, NULL));
    printf("fence %s\n", outcome(PMIx_Fence(NULL, 0, &limit, 1)));
    printf("connect %s\n", outcome(PMIx_Connect(pair, 2, &limit, 1)));
    pmix_info_t ready = info_of("ready", "yes", PMIX_STRING);
    must(PMIx_Publish(&ready, 1));
    sem_wait(&heard);
  } else {
    pmix_info_t wait = info_of(PMIX_WAIT, &yes, PMIX_BOOL);
    pmix_pdata_t ready = {.key = "ready"};
    must(PMIx_Lookup(&ready, 1, &wait, 1));
    commit_number("late");
    pmix_pdata_t again = {.key = "again"};
    must(PMIx_Lookup(&again, 1, &wait, 1));
    return;
  }
  pmix_info_t again = info_of("again", "yes", PMIX_STRING);
  must(PMIx_Publish(&again, 1));
}

// The steps below begin once every rank is connected and the file "go" exists.
static void wait_for_go(void) {
  fence();
  puts("ready");
  fflush(stdout);
  while (access("go", F_OK) != 0) usleep(10000);
}

// Ranks 1 and 2 meet without rank 0, and then try to meet with it.
static void try_survival(void) {
  wait_for_go();
  pmix_proc_t pair[] = {me, me};
  pair[0].rank = 1;
  pair[1].rank = 2;
  printf("pair %s\n", PMIx_Fence(pair, 2, NULL, 0) < 0 ? "failed" : "passed");
  printf("all %s\n", PMIx_Fence(NULL, 0, NULL, 0) < 0 ? "failed" : "passed");
}

static void try_spawn(void) {
  wait_for_go();
  if (me.rank != 1) return;
  char* words[] = {"printenv", "RANKD_HOST", NULL};
  pmix_app_t app = {.cmd = words[0], .argv = words, .maxprocs = 2};
  pmix_nspace_t child;
  must(PMIx_Spawn(NULL, 0, &app, 1, child));
}

// Spawns two of itself, under one directive that is marked as required.
static void try_directive(char* program, const char* key, char* value) {
  char* words[] = {program, "child", NULL};
  char* variables[] = {"PMIX_OWN=kept", NULL};
  pmix_app_t app = {.cmd = program, .argv = words, .env = variables, .maxprocs = 2};
  const pmix_envar_t variable = {.envar = "PMIX_OWN", .value = value};
  pmix_info_t directive = strcmp(key, PMIX_SET_ENVAR) == 0 ? info_of(key, &variable, PMIX_ENVAR)
                                                           : info_of(key, value, PMIX_STRING);
  directive.flags |= PMIX_INFO_REQD;
  pmix_nspace_t child;
  if (PMIx_Spawn(&directive, 1, &app, 1, child) != PMIX_SUCCESS) puts("refused");
}

static void describe_child(void) {
  printf("%u %s %s %s parent=%u\n", me.rank, getenv("RANKD_HOST"), getenv("RANKD_CPUS"),
         getenv("PMIX_OWN"), fact(me.rank, PMIX_PARENT_ID)->data.proc->rank);
}

static void try_large_name(void) {
  enum { kSize = 9 << 20 };
  static char noise[kSize + 1];
  for (size_t at = 0; at < kSize; ++at) noise[at] = (char)('!' + rand() % 90);
  const pmix_byte_object_t bytes = {noise, kSize};
  pmix_info_t large = info_of("large", &bytes, PMIX_BYTE_OBJECT);
  puts(PMIx_Publish(&large, 1) == PMIX_ERR_OUT_OF_RESOURCE ? "too large" : "?");
}

static void try_lasting_name(void) {
  pmix_info_t colour = info_of("colour", "green", PMIX_STRING);
  must(PMIx_Publish(&colour, 1));
  wait_for_go();
  look_up("later", NULL, 0);
}

int main(int argc, char** argv) {
  const char* what = argc > 1 ? argv[1] : "";
  if (strcmp(what, "--version") == 0) return puts(PMIx_Get_version()) < 0;
  sem_init(&heard, 0, 0);
  must(PMIx_Init(&me, NULL, 0));
  if (strcmp(what, "event") == 0) try_event();
  if (strcmp(what, "death") == 0) try_death();
  if (strcmp(what, "absence") == 0) try_absence(strcmp(argv[2], "dies") == 0);
  if (strcmp(what, "names") == 0) try_names();
  if (strcmp(what, "query") == 0) try_query();
  if (strcmp(what, "fences") == 0) try_fences(argv[2]);
  if (strcmp(what, "log") == 0) try_log();
  if (strcmp(what, "control") == 0) try_control();
  if (strcmp(what, "group") == 0) try_group();
  if (strcmp(what, "places") == 0) try_places();
  if (strcmp(what, "neighbours") == 0) try_neighbours(argv + 2);
  if (strcmp(what, "keys") == 0) try_keys();
  if (strcmp(what, "session") == 0)
    printf("%u\n", fact(PMIX_RANK_WILDCARD, PMIX_SESSION_ID)->data.uint32);
  if (strcmp(what, "process-sets") == 0) try_process_sets();
  if (strcmp(what, "lateness") == 0) try_lateness();
  if (strcmp(what, "survival") == 0) try_survival();
  if (strcmp(what, "spawn") == 0) try_spawn();
  if (strcmp(what, "directive") == 0) try_directive(argv[0], argv[2], argv[3]);
  if (strcmp(what, "child") == 0) describe_child();
  if (strcmp(what, "large-name") == 0) try_large_name();
  if (strcmp(what, "lasting-name") == 0) try_lasting_name();
  if (strcmp(what, "bulk") == 0) try_bulk(atoi(argv[2]));
  must(PMIx_Finalize(NULL, 0));
  return 0;
}
