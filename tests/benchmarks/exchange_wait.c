// exchange_wait: each PMIx rank puts 1 KiB, fences with a collection of all data, and checks the
// data of a rank far away. Rank 0 then prints the job's size, and waits for the end of its input,
// so that the daemons can be measured.
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kCardBytes = 1024 };

static void check(pmix_status_t status, const char* call) {
  if (status == PMIX_SUCCESS) return;
  fprintf(stderr, "exchange_wait: %s: %s\n", call, PMIx_Error_string(status));
  exit(1);
}

// The bytes are random, as addresses are, so that no launcher gains by compressing them.
static void fill_card(pmix_rank_t rank, char* card) {
  unsigned seed = rank;
  for (int at = 0; at < kCardBytes; ++at) card[at] = (char)(rand_r(&seed) >> 16);
}

int main(void) {
  pmix_proc_t self;
  check(PMIx_Init(&self, NULL, 0), "PMIx_Init");
  pmix_proc_t other = self;
  other.rank = PMIX_RANK_WILDCARD;
  pmix_value_t* value = NULL;
  check(PMIx_Get(&other, PMIX_JOB_SIZE, NULL, 0, &value), "the job's size");
  const uint32_t size = value->data.uint32;

  char card[kCardBytes];
  fill_card(self.rank, card);
  pmix_value_t own = {.type = PMIX_BYTE_OBJECT, .data.bo = {card, kCardBytes}};
  check(PMIx_Put(PMIX_GLOBAL, "card", &own), "PMIx_Put");
  check(PMIx_Commit(), "PMIx_Commit");
  const pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                               .value = {.type = PMIX_BOOL, .data.flag = true}};
  check(PMIx_Fence(NULL, 0, &collect, 1), "PMIx_Fence");

  other.rank = (self.rank + size / 2) % size;
  check(PMIx_Get(&other, "card", NULL, 0, &value), "PMIx_Get");
  fill_card(other.rank, card);
  const bool is_right =
      value->data.bo.size == kCardBytes && memcmp(value->data.bo.bytes, card, kCardBytes) == 0;
  check(is_right ? PMIX_SUCCESS : PMIX_ERROR, "the other rank's card");
  check(PMIx_Fence(NULL, 0, NULL, 0), "the last PMIx_Fence");
  check(PMIx_Finalize(NULL, 0), "PMIx_Finalize");
  if (self.rank != 0) return 0;
  printf("%u\n", size);
  fflush(stdout);
  return getchar() == EOF ? 0 : 1;
}
