#include "lib/shepherd/inspect/usage.h"

#include <unistd.h>

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/base/core/time.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/files.h"

namespace rankd {
namespace {

constexpr std::chrono::milliseconds kLongestThreadLookGap(5000);

}  // namespace

UsageReading read_usage(const ProcessTree& tree, pid_t rank) {
  UsageReading reading{.time_ns = monotonic_ns()};
  v1::RankUsage& usage = reading.usage;
  std::string states;
  for (const pid_t pid : tree.family_of(rank)) {
    const ProcessState& process = tree.state_of(pid);
    usage.set_cpu_ns(usage.cpu_ns() + process.cpu_ticks * (kSecond / sysconf(_SC_CLK_TCK)));
    usage.set_resident_bytes(usage.resident_bytes() + process.resident_pages * getpagesize());
    for (const pid_t thread : list_threads(pid)) {
      const std::string folder = fmt::format("/proc/{}/task/{}/", pid, thread);
      const auto state = parse_process_state(read_file(folder + "stat").value_or(""));
      if (!state || state->state == 'Z') continue;
      states += state->state;
      // schedstat holds the time on a CPU, the time waiting for one, and the number of time slices.
      const std::string schedule = read_file(folder + "schedstat").value_or("");
      if (const auto times = split_words(schedule); times.size() > 1)
        usage.set_wait_ns(usage.wait_ns() + parse_number<uint64_t>(times[1]).value_or(0));
    }
  }
  usage.set_threads(states.size());
  reading.ready_threads = std::ranges::count(states, 'R');
  const std::string_view by_interest = "RDTt";
  const size_t first = by_interest.find_first_of(states);
  usage.set_state(activity_of(first == std::string_view::npos ? 'S' : by_interest[first]));
  return reading;
}

v1::RankUsage usage_between(const UsageReading& earlier, const UsageReading& later) {
  // A total falls when a thread or an orphan ends.
  const auto share = [&](uint64_t before, uint64_t after) {
    return static_cast<double>(after - std::min(before, after)) /
           static_cast<double>(later.time_ns - earlier.time_ns);
  };
  v1::RankUsage usage = later.usage;
  usage.set_cpu_share(share(earlier.usage.cpu_ns(), usage.cpu_ns()));
  usage.set_wait_share(share(earlier.usage.wait_ns(), usage.wait_ns()));
  return usage;
}

BusyThreadWatch::BusyThreadWatch(Loop& loop, Ranks& ranks)
    : ranks_(ranks), timer_(loop, [this] { look(); }) {
  timer_.start(gap_);
}

void BusyThreadWatch::look() {
  const ProcessTree tree;
  for (const auto& [pid, local] : ranks_.running()) {
    const uint32_t count = read_usage(tree, pid).ready_threads;
    ranks_.note_busy_threads(local, std::min(count, std::exchange(last_counts_[local], count)));
  }
  gap_ = std::min(gap_ * 5 / 4, kLongestThreadLookGap);
  timer_.start(gap_);
}

}  // namespace rankd
