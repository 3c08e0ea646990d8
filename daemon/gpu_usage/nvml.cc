#include "daemon/gpu_usage/nvml.h"

#include <cstdint>
#include <vector>

#include "daemon/gpu_usage/vendor_library.h"

namespace rankd {
namespace {

// The numbers and layouts of NVML's binary interface. A function's suffix, such as _v3, fixes them.
constexpr int kNvmlSuccess = 0;
constexpr int kNvmlNoPermission = 4;
constexpr int kNvmlInsufficientSize = 7;
constexpr uint64_t kNvmlUnknownAmount = UINT64_MAX;

struct NvmlUtilization {
  unsigned kernels_percent = 0;
  unsigned memory_percent = 0;
};

struct NvmlProcess {
  unsigned pid = 0;
  uint64_t memory_bytes = 0;
  unsigned gpu_instance = 0;
  unsigned compute_instance = 0;
};

class Nvml {
 public:
  Result<> load() {
    VendorLibrary library("NVML");
    RANKD_TRY(library.load({"libnvidia-ml.so.1"}));
    RANKD_TRY(library.find("nvmlErrorString", describe_));
    RANKD_TRY(library.find("nvmlInit_v2", init_));
    RANKD_TRY(library.find("nvmlDeviceGetCount_v2", count_));
    RANKD_TRY(library.find("nvmlDeviceGetHandleByIndex_v2", open_));
    RANKD_TRY(library.find("nvmlDeviceGetUtilizationRates", utilization_));
    RANKD_TRY(library.find("nvmlDeviceGetComputeRunningProcesses_v3", processes_));
    return check(init_(), "start");
  }

  // A GPU that has failed does not keep the others from being read.
  Result<> read_all(wire::GpuReading& reading) const {
    unsigned count = 0;
    RANKD_TRY(check(count_(&count), "count the GPUs"));
    Result<> outcome;
    for (unsigned index = 0; index < count; ++index) {
      if (Result<> one = read_one(index, reading); !one) outcome = std::move(one);
    }
    return outcome;
  }

 private:
  Result<> check(int code, std::string_view action) const {
    if (code != kNvmlSuccess) return fail("NVML cannot {}: {}", action, describe_(code));
    return {};
  }

  Result<> read_one(unsigned index, wire::GpuReading& reading) const {
    void* device = nullptr;
    const int opened = open_(index, &device);
    if (opened == kNvmlNoPermission) return {};
    RANKD_TRY(check(opened, fmt::format("open GPU {}", index)));
    const std::vector<NvmlProcess> processes = RANKD_TRY(list_processes(device, index));
    wire::GpuReading::Gpu& gpu = *reading.add_gpus();
    if (NvmlUtilization rates; utilization_(device, &rates) == kNvmlSuccess)
      gpu.set_busy_share(rates.kernels_percent / 100.0);
    for (const NvmlProcess& process : processes) {
      wire::GpuReading::Process& entry = *gpu.add_processes();
      entry.set_pid(process.pid);
      if (process.memory_bytes != kNvmlUnknownAmount) entry.set_memory_bytes(process.memory_bytes);
    }
    return {};
  }

  Result<std::vector<NvmlProcess>> list_processes(void* device, unsigned index) const {
    // More processes may start between the call that counts them and the call that lists them.
    constexpr unsigned kRoomForMore = 64;
    std::vector<NvmlProcess> processes;
    unsigned count = 0;
    int code = processes_(device, &count, nullptr);
    if (code == kNvmlInsufficientSize) {
      count += kRoomForMore;
      processes.resize(count);
      code = processes_(device, &count, processes.data());
    }
    RANKD_TRY(check(code, fmt::format("list the processes of GPU {}", index)));
    processes.resize(count);
    return processes;
  }

  const char* (*describe_)(int code) = nullptr;
  int (*init_)() = nullptr;
  int (*count_)(unsigned* count) = nullptr;
  int (*open_)(unsigned index, void** device) = nullptr;
  int (*utilization_)(void* device, NvmlUtilization* rates) = nullptr;
  int (*processes_)(void* device, unsigned* count, NvmlProcess* processes) = nullptr;
};

}  // namespace

Result<> read_nvidia_gpus(wire::GpuReading& reading) {
  Nvml nvml;
  RANKD_TRY(nvml.load());
  return nvml.read_all(reading);
}

}  // namespace rankd
