// An imitation of ROCm SMI, with the GPUs and the file FOLDER/contexts of imitated_nvml.c.
//
// With VENDOR_HEADER defined as the path of AMD's rocm_smi.h, the types are AMD's own, and the
// compiler checks the functions against AMD's declarations.
#include <stdint.h>
#include <stdio.h>

#ifdef VENDOR_HEADER
#include VENDOR_HEADER
#else
typedef int rsmi_status_t;
typedef struct {
  uint32_t process_id, pasid;
  uint64_t vram_usage, sdma_usage;
  uint32_t cu_occupancy;
} rsmi_process_info_t;
enum { RSMI_STATUS_SUCCESS = 0, RSMI_STATUS_NOT_FOUND = 10 };
#endif

rsmi_status_t rsmi_status_string(rsmi_status_t status, const char** text) {
  *text = status == RSMI_STATUS_SUCCESS ? "success" : "an error";
  return RSMI_STATUS_SUCCESS;
}

rsmi_status_t rsmi_init(uint64_t flags) {
  (void)flags;
  return RSMI_STATUS_SUCCESS;
}

rsmi_status_t rsmi_dev_busy_percent_get(uint32_t index, uint32_t* percent) {
  *percent = index == 0 ? 80 : 20;
  return RSMI_STATUS_SUCCESS;
}

static rsmi_status_t look_up(uint32_t wanted, uint32_t* indexes, uint32_t* count, uint64_t* bytes) {
  unsigned gpu = 0;
  unsigned pid = 0;
  unsigned long long mebibytes = 0;
  *count = 0;
  FILE* contexts = fopen(FOLDER "/contexts", "r");
  if (contexts == NULL) return RSMI_STATUS_NOT_FOUND;
  while (fscanf(contexts, "%u %u %llu", &gpu, &pid, &mebibytes) == 3) {
    if (pid != wanted) continue;
    indexes[(*count)++] = gpu;
    *bytes += mebibytes << 20;
  }
  fclose(contexts);
  return *count > 0 ? RSMI_STATUS_SUCCESS : RSMI_STATUS_NOT_FOUND;
}

rsmi_status_t rsmi_compute_process_gpus_get(uint32_t pid, uint32_t* indexes, uint32_t* count) {
  uint64_t bytes = 0;
  return look_up(pid, indexes, count, &bytes);
}

rsmi_status_t rsmi_compute_process_info_by_pid_get(uint32_t pid, rsmi_process_info_t* process) {
  uint32_t indexes[2];
  uint32_t count = 0;
  *process = (rsmi_process_info_t){.process_id = pid};
  return look_up(pid, indexes, &count, &process->vram_usage);
}
