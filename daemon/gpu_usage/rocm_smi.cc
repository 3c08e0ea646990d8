#include "daemon/gpu_usage/rocm_smi.h"

#include <array>
#include <map>

#include "daemon/gpu_usage/vendor_library.h"

namespace rankd {
namespace {

// The numbers and layouts of ROCm SMI's binary interface.
constexpr int kRocmSuccess = 0;
constexpr int kRocmNotFound = 10;

struct RocmProcess {
  uint32_t pid = 0;
  uint64_t memory_bytes = 0;
  // Room for the fields that follow, which differ between releases.
  std::array<uint64_t, 30> rest{};
};

class RocmSmi {
 public:
  Result<> load() {
    VendorLibrary library("ROCm SMI");
    // The number in the file's name differs between releases, and between distributions.
    RANKD_TRY(library.load({"librocm_smi64.so", "librocm_smi64.so.1", "librocm_smi64.so.7",
                            "/opt/rocm/lib/librocm_smi64.so"}));
    RANKD_TRY(library.find("rsmi_status_string", describe_));
    RANKD_TRY(library.find("rsmi_init", init_));
    RANKD_TRY(library.find("rsmi_dev_busy_percent_get", busy_percent_));
    RANKD_TRY(library.find("rsmi_compute_process_gpus_get", gpus_of_));
    RANKD_TRY(library.find("rsmi_compute_process_info_by_pid_get", process_));
    return check(init_(0), "start");
  }

  Result<> read_process(uint32_t pid, wire::GpuReading& reading) {
    std::array<uint32_t, 256> indexes{};
    uint32_t count = indexes.size();
    const int code = gpus_of_(pid, indexes.data(), &count);
    if (code == kRocmNotFound) return {};
    RANKD_TRY(check(code, "list a process's GPUs"));
    for (uint32_t at = 0; at < count; ++at) {
      wire::GpuReading::Process& entry = *find_gpu(indexes.at(at), reading).add_processes();
      entry.set_pid(pid);
      if (RocmProcess process; at == 0 && process_(pid, &process) == kRocmSuccess)
        entry.set_memory_bytes(process.memory_bytes);
    }
    return {};
  }

 private:
  Result<> check(int code, std::string_view action) const {
    if (code == kRocmSuccess) return {};
    const char* text = "an unknown error";
    describe_(code, &text);
    return fail("ROCm SMI cannot {}: {}", action, text);
  }

  wire::GpuReading::Gpu& find_gpu(uint32_t index, wire::GpuReading& reading) {
    wire::GpuReading::Gpu*& gpu = gpus_[index];
    if (gpu != nullptr) return *gpu;
    gpu = reading.add_gpus();
    if (uint32_t percent = 0; busy_percent_(index, &percent) == kRocmSuccess)
      gpu->set_busy_share(percent / 100.0);
    return *gpu;
  }

  std::map<uint32_t, wire::GpuReading::Gpu*> gpus_;
  int (*describe_)(int code, const char** text) = nullptr;
  int (*init_)(uint64_t flags) = nullptr;
  int (*busy_percent_)(uint32_t index, uint32_t* percent) = nullptr;
  int (*gpus_of_)(uint32_t pid, uint32_t* indexes, uint32_t* count) = nullptr;
  int (*process_)(uint32_t pid, RocmProcess* process) = nullptr;
};

}  // namespace

Result<> read_amd_gpus(std::span<const uint32_t> pids, wire::GpuReading& reading) {
  RocmSmi smi;
  RANKD_TRY(smi.load());
  Result<> outcome;
  for (const uint32_t pid : pids) {
    if (Result<> one = smi.read_process(pid, reading); !one) outcome = std::move(one);
  }
  return outcome;
}

}  // namespace rankd
