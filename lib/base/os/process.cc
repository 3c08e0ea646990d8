#include "lib/base/os/process.h"

#include <sched.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstdlib>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"

namespace rankd {

Credentials Credentials::of_this_process() {
  Credentials credentials{geteuid(), getegid(), std::vector<gid_t>(getgroups(0, nullptr))};
  const int count =
      getgroups(static_cast<int>(credentials.groups.size()), credentials.groups.data());
  credentials.groups.resize(std::max(count, 0));
  std::ranges::sort(credentials.groups);
  return credentials;
}

std::optional<ProcessState> read_process_state(pid_t pid) {
  const Result<std::string> text = read_file(fmt::format("/proc/{}/stat", pid));
  return text ? parse_process_state(*text) : std::nullopt;
}

std::optional<ProcessState> parse_process_state(std::string_view text) {
  // From the kernel's sched.h: PF_EXITING, PF_DUMPCORE and PF_SIGNALED.
  constexpr uint32_t kDyingFlags = 0x4 | 0x200 | 0x400;
  // The process's name, in parentheses, may contain any character, so parse from the last ')'.
  const auto fields = split_words(text.substr(text.rfind(')') + 1));
  if (fields.size() < 20) return std::nullopt;
  const auto number = [&](size_t field) {
    return field < fields.size() ? parse_number<uint64_t>(fields[field]).value_or(0) : 0;
  };
  return ProcessState{
      .state = fields[0][0],
      .parent = parse_number<pid_t>(fields[1]).value_or(0),
      .group = parse_number<pid_t>(fields[2]).value_or(0),
      .dying = (parse_number<uint32_t>(fields[6]).value_or(0) & kDyingFlags) != 0,
      .threads = parse_number<uint32_t>(fields[17]).value_or(0),
      .start_ticks = number(19),
      .cpu_ticks = number(11) + number(12) + number(13) + number(14),
      .resident_pages = number(21),
  };
}

const char* activity_of(char state) {
  switch (state) {
    case 'R':
      return "running";
    case 'D':
      return "waiting for I/O";
    case 'T':
    case 't':
      return "suspended";
    default:
      return "sleeping";
  }
}

std::vector<pid_t> list_processes() {
  std::vector<pid_t> pids;
  for (const std::string& name : list_directory("/proc")) {
    if (const auto pid = parse_number<pid_t>(name)) pids.push_back(*pid);
  }
  return pids;
}

Result<CpuSet> read_affinity(pid_t pid) {
  // Room for 8,192 CPUs, the most that Linux is built for.
  std::array<cpu_set_t, 8> mask{};
  if (sched_getaffinity(pid, sizeof(mask), mask.data()) != 0) {
    return fail_errno("cannot read the CPU mask of process {}", pid);
  }
  CpuSet cpus;
  int left = CPU_COUNT_S(sizeof(mask), mask.data());
  for (uint32_t cpu = 0; left > 0; ++cpu) {
    if (!CPU_ISSET_S(cpu, sizeof(mask), mask.data())) continue;
    cpus.insert(OsCpu(cpu));
    --left;
  }
  return cpus;
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string boot_id() {
  return std::string(trim(read_file("/proc/sys/kernel/random/boot_id").value_or("")));
}

std::string random_hex(size_t bytes) {
  std::vector<uint8_t> random(bytes);
  // getentropy() cannot fail on a supported kernel, and a guessable fallback would be unsafe.
  if (getentropy(random.data(), random.size()) != 0) std::abort();
  std::string hex;
  for (const uint8_t byte : random) hex += fmt::format("{:02x}", byte);
  return hex;
}

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

void replace_process(const std::string& program, char* const* argv) {
  // During an exec, the kernel refuses to create a thread that shares the caller's working
  // directory, and another thread that hit this failure would abort the process. So stop sharing.
  unshare(CLONE_FS);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  execv(program.c_str(), argv);
}

}  // namespace rankd
