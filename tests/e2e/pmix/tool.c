// A PMIx tool that takes its arguments as steps. The first is a pid or a namespace to connect by.
//
//   jobs         prints the namespaces
//   youngest     makes the later steps mean the last of those jobs, and not the first
//   table, local prints the process table, or this host's part of it
//   pull         prints the job's output from now on
//   hoard        asks for the output, and never takes it
//   release      releases a job that is held
//   terminate    sends the job SIGTERM
//   end          waits for the job's end, and prints its exit code
//   say=TEXT     prints a line
#include <pmix_tool.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pmix_proc_t me;
static pmix_proc_t job = {.rank = PMIX_RANK_WILDCARD};
static const char* jobs;
static sem_t ended;

static void must(pmix_status_t status) {
  if (status >= 0 || status == PMIX_OPERATION_SUCCEEDED) return;
  fprintf(stderr, "tool: %s\n", PMIx_Error_string(status));
  _exit(1);
}

static pmix_info_t info_of(const char* key, const void* value, pmix_data_type_t type) {
  pmix_info_t info = {0};
  PMIx_Info_load(&info, key, value, type);
  return info;
}

static const pmix_value_t* ask(const char* key) {
  char* keys[] = {(char*)key, NULL};
  pmix_info_t qualifier = info_of(PMIX_NSPACE, job.nspace, PMIX_STRING);
  pmix_query_t query = {keys, job.nspace[0] ? &qualifier : NULL, job.nspace[0] ? 1 : 0};
  pmix_info_t* results = NULL;
  size_t count = 0;
  must(PMIx_Query_info(&query, 1, &results, &count));
  return &results[0].value;
}

static void print_table(const char* key) {
  const pmix_data_array_t* table = ask(key)->data.darray;
  for (size_t at = 0; at < table->size; ++at) {
    const pmix_proc_info_t* row = (const pmix_proc_info_t*)table->array + at;
    printf("rank %u %s %s %d\n", row->proc.rank, row->hostname, row->executable_name, row->pid);
  }
}

static void on_end(size_t id, pmix_status_t code, const pmix_proc_t* source, pmix_info_t* infos,
                   size_t count, pmix_info_t* results, size_t result_count,
                   pmix_event_notification_cbfunc_fn_t done, void* context) {
  (void)id, (void)code, (void)source, (void)results, (void)result_count;
  for (size_t at = 0; at < count; ++at) {
    if (strcmp(infos[at].key, PMIX_EXIT_CODE) == 0)
      printf("ended with %d\n", infos[at].value.data.integer);
  }
  done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, context);
  sem_post(&ended);
}

static void on_output(size_t id, pmix_iof_channel_t channel, pmix_proc_t* source,
                      pmix_byte_object_t* bytes, pmix_info_t* infos, size_t count) {
  (void)id, (void)infos, (void)count;
  printf("%u %s: %.*s", source->rank, channel == PMIX_FWD_STDOUT_CHANNEL ? "out" : "err",
         (int)bytes->size, bytes->bytes);
}

static void never_return(size_t id, pmix_iof_channel_t channel, pmix_proc_t* source,
                         pmix_byte_object_t* bytes, pmix_info_t* infos, size_t count) {
  (void)id, (void)channel, (void)source, (void)bytes, (void)infos, (void)count;
  for (;;) pause();
}

static void pull(pmix_iof_cbfunc_t take) {
  must(PMIx_IOF_pull(&job, 1, NULL, 0, PMIX_FWD_STDOUT_CHANNEL | PMIX_FWD_STDERR_CHANNEL, take,
                     NULL, NULL));
}

static void take_step(const char* step) {
  const bool yes = true;
  if (strcmp(step, "jobs") == 0) printf("jobs %s\n", jobs);
  if (strcmp(step, "youngest") == 0 && strchr(jobs, ','))
    snprintf(job.nspace, sizeof(job.nspace), "%s", strrchr(jobs, ',') + 1);
  if (strcmp(step, "table") == 0) print_table(PMIX_QUERY_PROC_TABLE);
  if (strcmp(step, "local") == 0) print_table(PMIX_QUERY_LOCAL_PROC_TABLE);
  if (strcmp(step, "pull") == 0) pull(on_output);
  if (strcmp(step, "hoard") == 0) pull(never_return);
  if (strcmp(step, "release") == 0) {
    pmix_info_t infos[] = {info_of(PMIX_EVENT_CUSTOM_RANGE, &job, PMIX_PROC),
                           info_of(PMIX_EVENT_NON_DEFAULT, &yes, PMIX_BOOL)};
    must(PMIx_Notify_event(PMIX_DEBUGGER_RELEASE, &me, PMIX_RANGE_CUSTOM, infos, 2, NULL, NULL));
  }
  if (strcmp(step, "terminate") == 0) {
    const pmix_info_t directive = info_of(PMIX_JOB_CTRL_TERMINATE, &yes, PMIX_BOOL);
    pmix_info_t* results = NULL;
    size_t count = 0;
    must(PMIx_Job_control(&job, 1, &directive, 1, &results, &count));
  }
  if (strcmp(step, "end") == 0) sem_wait(&ended);
  if (strncmp(step, "say=", 4) == 0) puts(step + 4);
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  setvbuf(stdout, NULL, _IOLBF, 0);
  sem_init(&ended, 0, 0);
  const pid_t pid = (pid_t)strtol(argv[1], NULL, 10);
  pmix_info_t server = pid != 0 ? info_of(PMIX_SERVER_PIDINFO, &pid, PMIX_PID)
                                : info_of(PMIX_SERVER_NSPACE, argv[1], PMIX_STRING);
  must(PMIx_tool_init(&me, &server, 1));
  jobs = ask(PMIX_QUERY_NAMESPACES)->data.string;
  snprintf(job.nspace, sizeof(job.nspace), "%.*s", (int)strcspn(jobs, ","), jobs);
  pmix_status_t code = PMIX_EVENT_JOB_END;
  must(PMIx_Register_event_handler(&code, 1, NULL, 0, on_end, NULL, NULL));
  for (int index = 2; index < argc; ++index) take_step(argv[index]);
  must(PMIx_tool_finalize());
  return 0;
}
