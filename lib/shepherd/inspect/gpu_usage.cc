#include "lib/shepherd/inspect/gpu_usage.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <set>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/shepherd/inspect/process_tree.h"

namespace rankd {
namespace {

constexpr const char* kGpuUsageProgram = "rankd-gpu-usage";
// The controller waits only for kUsageLimit, and the other figures must still reach it.
constexpr std::chrono::milliseconds kGpuReadingLimit(2000);
constexpr std::chrono::milliseconds kLongestGpuLookGap(5000);
constexpr const char* kGpuDriverIsLate = "the GPUs' driver did not answer within 2 s";

// The vendors whose driver the process has opened, as rankd-gpu-usage names them. A loaded library
// would say less, since MPI libraries load the vendors' on hosts without GPUs too.
std::set<std::string_view> find_gpu_vendors(pid_t pid) {
  std::set<std::string_view> vendors;
  const std::string folder = fmt::format("/proc/{}/fd/", pid);
  for (const std::string& number : list_directory(folder)) {
    std::error_code error;
    const std::string file = std::filesystem::read_symlink(folder + number, error);
    if (file.ends_with("/dev/nvidiactl")) vendors.insert("nvidia");
    if (file.ends_with("/dev/kfd")) vendors.insert("amd");
  }
  return vendors;
}

GpuUsageByRank sum_by_rank(const wire::GpuReading& reading,
                           const std::map<pid_t, uint32_t>& rank_of) {
  GpuUsageByRank sums;
  for (const wire::GpuReading::Gpu& gpu : reading.gpus()) {
    std::set<uint32_t> counted;
    for (const wire::GpuReading::Process& process : gpu.processes()) {
      const auto rank = rank_of.find(static_cast<pid_t>(process.pid()));
      if (rank == rank_of.end()) continue;
      v1::GpuUsage& sum = sums[rank->second];
      if (process.has_memory_bytes())
        sum.set_memory_bytes(sum.memory_bytes() + process.memory_bytes());
      if (gpu.has_busy_share() && counted.insert(rank->second).second)
        sum.set_busy_share(sum.busy_share() + gpu.busy_share());
    }
  }
  if (reading.failure().empty()) return sums;
  for (const auto& [pid, local] : rank_of) {
    if (!sums.contains(local)) sums[local].set_failure(reading.failure());
  }
  return sums;
}

}  // namespace

GpuReader::GpuReader(Loop& loop, const Ranks& ranks, const v1::JobSpec& spec)
    : loop_(loop), ranks_(ranks), spec_(spec), limit_timer_(loop, [this] {
        was_late_ = true;
        fail_reading(kGpuDriverIsLate);
      }) {}

GpuReader::~GpuReader() { signal_pidfd(helper_.pidfd, SIGKILL); }

void GpuReader::read(Done done) {
  waiting_.push_back(std::move(done));
  if (link_) return;
  gpu_processes_.clear();
  std::vector<std::string> arguments;
  const ProcessTree tree;
  for (const auto& [rank, local] : ranks_.running()) {
    for (const pid_t pid : tree.family_of(rank)) {
      for (const std::string_view vendor : find_gpu_vendors(pid)) {
        gpu_processes_[pid] = local;
        arguments.push_back(fmt::format("{}:{}", vendor, pid));
      }
    }
  }
  if (gpu_processes_.empty()) {
    finish({});
  } else if (const Result<> started = start_helper(arguments); !started) {
    fail_reading(started.error().message);
  }
}

void GpuReader::cancel() {
  if (link_) finish({});
}

Result<> GpuReader::start_helper(const std::vector<std::string>& arguments) {
  pollfd ended{.fd = helper_.pidfd.get(), .events = POLLIN};
  if (was_late_ && poll(&ended, 1, 0) == 0) return fail("{}", kGpuDriverIsLate);
  was_late_ = false;
  FdPair sockets = RANKD_TRY(make_socket_pair());
  const Fd null = RANKD_TRY(open_file("/dev/null", O_WRONLY));
  const std::string program = sibling_program(kGpuUsageProgram);
  SpawnRequest helper{.paths = {program},
                      .argv = {program},
                      .fds = {sockets.write.get(), null.get(), null.get()},
                      .dies_with_parent = true};
  helper.argv.insert(helper.argv.end(), arguments.begin(), arguments.end());
  // Some sites keep the vendor's libraries outside the loader's own folders.
  for (const std::string& entry : spec_.environment()) {
    if (entry.starts_with("LD_LIBRARY_PATH=")) helper.environment = {entry};
  }
  helper_ = RANKD_TRY(spawn(std::move(helper)));
  link_.emplace(loop_, std::move(sockets.read),
                Connection::Callbacks{[this](std::string_view frame) { handle_reply(frame); },
                                      [this] { fail_reading("rankd-gpu-usage has failed"); }});
  limit_timer_.start(kGpuReadingLimit);
  return {};
}

void GpuReader::handle_reply(std::string_view frame) {
  if (wire::GpuReading reading; decode_message(reading, frame)) finish(reading);
}

void GpuReader::fail_reading(const std::string& why) {
  wire::GpuReading reading;
  reading.set_failure(to_valid_utf8(why));
  finish(reading);
}

void GpuReader::finish(const wire::GpuReading& reading) {
  if (link_) signal_pidfd(helper_.pidfd, SIGKILL);
  link_.reset();
  limit_timer_.stop();
  const GpuUsageByRank usage = sum_by_rank(reading, gpu_processes_);
  for (const Done& done : std::exchange(waiting_, {})) done(usage);
}

GpuUsageWatch::GpuUsageWatch(Loop& loop, Ranks& ranks, GpuReader& reader)
    : ranks_(ranks),
      timer_(loop, [this, &reader] { reader.read(std::bind_front(&GpuUsageWatch::add, this)); }) {
  timer_.start(gap_);
}

void GpuUsageWatch::add(const GpuUsageByRank& reading) {
  for (const auto& [local, now] : reading) {
    auto& [usage, measured_ms, busy_ms] = totals_[local];
    if (now.has_busy_share()) {
      measured_ms += static_cast<double>(gap_.count());
      busy_ms += static_cast<double>(gap_.count()) * now.busy_share();
      usage.set_busy_share(busy_ms / measured_ms);
    }
    if (now.has_memory_bytes())
      usage.set_memory_bytes(std::max(usage.memory_bytes(), now.memory_bytes()));
    if (!now.failure().empty()) usage.set_failure(now.failure());
    ranks_.note_gpu_usage(local, usage);
  }
  gap_ = std::min(gap_ * 5 / 4, kLongestGpuLookGap);
  timer_.start(gap_);
}

}  // namespace rankd
