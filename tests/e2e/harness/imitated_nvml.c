// An imitation of NVML, with three GPUs. GPU 0 is 80% busy, GPU 1 is 20% busy, and GPU 2 may not be
// opened. Each line "GPU PID MIB" of the file FOLDER/contexts is a process on a GPU. A file
// FOLDER/hang, crash or lost makes the library fail in that way. FOLDER is a macro.
//
// With VENDOR_HEADER defined as the path of NVIDIA's nvml.h, the types are NVIDIA's own, and the
// compiler checks the functions against NVIDIA's declarations.
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#ifdef VENDOR_HEADER
#include VENDOR_HEADER
#else
typedef int nvmlReturn_t;
typedef void* nvmlDevice_t;
typedef struct {
  unsigned gpu, memory;
} nvmlUtilization_t;
typedef struct {
  unsigned pid;
  unsigned long long usedGpuMemory;
  unsigned gpuInstanceId, computeInstanceId;
} nvmlProcessInfo_t;
enum {
  NVML_SUCCESS = 0,
  NVML_ERROR_NO_PERMISSION = 4,
  NVML_ERROR_INSUFFICIENT_SIZE = 7,
  NVML_ERROR_GPU_IS_LOST = 15
};
#endif

const char* nvmlErrorString(nvmlReturn_t code) {
  return code == NVML_ERROR_GPU_IS_LOST ? "GPU is lost" : "another error";
}

nvmlReturn_t nvmlInit_v2(void) {
  fclose(fopen(FOLDER "/asked", "w"));
  if (access(FOLDER "/hang", F_OK) == 0) sleep(600);
  if (access(FOLDER "/crash", F_OK) == 0) raise(SIGKILL);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 3;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  if (index == 2) return NVML_ERROR_NO_PERMISSION;
  *device = (nvmlDevice_t)(uintptr_t)(index + 1);
  return access(FOLDER "/lost", F_OK) == 0 && index == 1 ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* rates) {
  *rates = (nvmlUtilization_t){.gpu = (uintptr_t)device == 1 ? 80 : 20, .memory = 5};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count,
                                                     nvmlProcessInfo_t* processes) {
  const unsigned room = *count;
  unsigned gpu = 0;
  unsigned pid = 0;
  unsigned long long mebibytes = 0;
  *count = 0;
  FILE* contexts = fopen(FOLDER "/contexts", "r");
  if (contexts == NULL) return NVML_SUCCESS;
  while (fscanf(contexts, "%u %u %llu", &gpu, &pid, &mebibytes) == 3) {
    if (gpu + 1 != (uintptr_t)device) continue;
    if (*count < room) processes[*count] = (nvmlProcessInfo_t){pid, mebibytes << 20, ~0U, ~0U};
    ++*count;
  }
  fclose(contexts);
  return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}
