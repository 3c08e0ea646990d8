#include "lib/base/os/device_filter.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <vector>

#include "lib/base/os/cgroup.h"
#include "lib/base/os/files.h"

namespace rankd {
namespace {

// The kernel runs the program for each use of a device, and allows the use if it returns 1.
std::vector<bpf_insn> make_device_program(std::span<const DeviceNumber> devices) {
  constexpr uint8_t kType = BPF_REG_2;
  constexpr uint8_t kMajor = BPF_REG_3;
  constexpr uint8_t kMinor = BPF_REG_4;
  std::vector<bpf_insn> program;
  const auto add = [&](int code, uint8_t target, uint8_t source, size_t offset, uint32_t value) {
    bpf_insn& step = program.emplace_back();
    step.code = static_cast<uint8_t>(code);
    step.dst_reg = target & 0xfU;
    step.src_reg = source & 0xfU;
    step.off = static_cast<int16_t>(offset);
    step.imm = static_cast<int32_t>(value);
  };
  const auto load = [&](uint8_t target, size_t field) {
    add(BPF_LDX | BPF_MEM | BPF_W, target, BPF_REG_1, field, 0);
  };
  const auto skip_unless = [&](uint8_t source, uint32_t value, size_t steps) {
    add(BPF_JMP | BPF_JNE, source, 0, steps, value);
  };
  const auto finish = [&](uint32_t verdict) {
    add(BPF_ALU64 | BPF_MOV, BPF_REG_0, 0, 0, verdict);
    add(BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
  };
  load(kType, offsetof(bpf_cgroup_dev_ctx, access_type));
  // The upper half says whether the device is read, written or made.
  add(BPF_ALU64 | BPF_AND, kType, 0, 0, 0xffff);
  load(kMajor, offsetof(bpf_cgroup_dev_ctx, major));
  load(kMinor, offsetof(bpf_cgroup_dev_ctx, minor));
  for (const DeviceNumber& device : devices) {
    const size_t rest = device.minor ? 3 : 2;
    skip_unless(kType, BPF_DEVCG_DEV_CHAR, rest + 1);
    skip_unless(kMajor, device.major, rest);
    if (device.minor) skip_unless(kMinor, *device.minor, 2);
    finish(0);
  }
  finish(1);
  return program;
}

Result<> attach_device_program(const std::string& cgroup, const std::vector<bpf_insn>& program) {
  const Fd folder = RANKD_TRY(open_file(cgroup, O_RDONLY | O_DIRECTORY));
  // The kernel wants every byte of the union that a command does not use to be 0.
  bpf_attr request;
  std::memset(&request, 0, sizeof request);
  request.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
  request.insns = reinterpret_cast<uintptr_t>(program.data());
  request.insn_cnt = static_cast<uint32_t>(program.size());
  request.license = reinterpret_cast<uintptr_t>("");
  const Fd loaded(static_cast<int>(syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof request)));
  if (!loaded) return fail_errno("cannot load a filter of devices");
  std::memset(&request, 0, sizeof request);
  request.target_fd = static_cast<uint32_t>(folder.get());
  request.attach_bpf_fd = static_cast<uint32_t>(loaded.get());
  request.attach_type = BPF_CGROUP_DEVICE;
  request.attach_flags = BPF_F_ALLOW_MULTI;
  if (syscall(SYS_bpf, BPF_PROG_ATTACH, &request, sizeof request) != 0)
    return fail_errno("cannot attach a filter of devices to {}", cgroup);
  return {};
}

}  // namespace

std::optional<DeviceNumber> device_number_of(const std::string& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0 || !S_ISCHR(status.st_mode)) return std::nullopt;
  return DeviceNumber{major(status.st_rdev), minor(status.st_rdev)};
}

Result<> deny_devices(const std::string& cgroup, std::span<const DeviceNumber> devices) {
  if (!is_cgroup_v1(cgroup)) return attach_device_program(cgroup, make_device_program(devices));
  const std::optional<std::string> file = find_cgroup_file(cgroup, "devices.deny");
  if (!file) return fail("{} has no folder in a hierarchy of devices", cgroup);
  for (const DeviceNumber& device : devices) {
    RANKD_TRY(
        set_cgroup_value(*file, fmt::format("c {}:{} rwm", device.major,
                                            device.minor ? std::to_string(*device.minor) : "*")));
  }
  return {};
}

}  // namespace rankd
