#include "lib/report/usage_text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <ranges>

#include "lib/base/core/text.h"
#include "lib/base/core/time.h"
#include "lib/model/topology/topology.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

// A shorter run is not judged, as it is mostly start-up.
constexpr int64_t kShortestJudgedRun = kSecond / 2;
// A rank counts as idle below this fraction of the CPU time that it could have had.
constexpr double kIdleBelow = 0.25;
constexpr uint64_t kSmallMemory = 64 << 20;
constexpr size_t kMostFindingsOfAKind = 4;

struct Spread {
  uint64_t least = 0;
  uint64_t median = 0;
  uint64_t most = 0;
  uint64_t sum = 0;
  Rank highest;
};

Spread spread_of(const RankSet& ranks, const auto& value_of) {
  Spread spread;
  std::vector<uint64_t> values;
  for (const Rank rank : ranks) {
    const uint64_t value = values.emplace_back(value_of(rank));
    if (values.size() == 1 || value > spread.most) spread.highest = rank;
    spread.most = std::max(spread.most, value);
    spread.sum += value;
  }
  std::ranges::sort(values);
  spread.least = values.front();
  spread.median = values[(values.size() - 1) / 2];
  return spread;
}

std::string describe_spread(const Spread& spread, size_t count, const auto& name) {
  if (count == 1) return name(spread.most);
  return fmt::format("{} to {} (rank {}), median {}, {} in all", name(spread.least),
                     name(spread.most), spread.highest.value, name(spread.median),
                     name(spread.sum));
}

std::string with_verb(const RankSet& ranks, std::string_view for_one, std::string_view for_many) {
  return fmt::format("{} {}", name_ranks(ranks), ranks.size() == 1 ? for_one : for_many);
}

void find_crowded_threads(const JobRecord& job, const RankSet& ranks,
                          const TopologyLookup& topology_of, std::vector<std::string>& findings) {
  std::map<std::pair<uint32_t, size_t>, RankSet, std::greater<>> by_threads_and_cores;
  for (const Rank rank : ranks) {
    const uint32_t threads = job.end(rank).busy_threads();
    if (threads < 2) continue;
    const v1::RankStatus status = job.status(rank);
    const CpuSet cpus = CpuSet::parse(status.binding().cpus()).value_or(CpuSet());
    if (cpus.empty() || threads <= cpus.size()) continue;
    const Topology* topology = topology_of(status.host());
    by_threads_and_cores[{threads, topology != nullptr ? topology->count_cores(cpus) : cpus.size()}]
        .insert(rank);
  }
  for (size_t shown = 0; const auto& [counts, crowded] : by_threads_and_cores) {
    if (shown++ == kMostFindingsOfAKind) break;
    findings.push_back(fmt::format("{} {} threads on {}", with_verb(crowded, "has", "each have"),
                                   counts.first, counted(counts.second, "core")));
  }
}

void find_idle_ranks(const JobRecord& job, const RankSet& ranks,
                     std::vector<std::string>& findings) {
  int64_t last_end_ns = 0;
  for (const Rank rank : ranks) last_end_ns = std::max(last_end_ns, job.end(rank).time_ns());
  const int64_t run_ns = last_end_ns - job.planned_ns();
  if (run_ns < kShortestJudgedRun) return;
  // Ranks that share CPUs cannot each have a whole one.
  std::vector<double> shares;
  for (const v1::NodePlan& node : job.plan().nodes()) {
    const size_t cpus = CpuSet::parse(node.held_cpus()).value_or(CpuSet()).size();
    shares.push_back(cpus == 0 ? 1 : std::min(1.0, static_cast<double>(cpus) / node.ranks_size()));
  }
  RankSet idle;
  double busiest = 0;
  for (const Rank rank : ranks) {
    const double busy = static_cast<double>(job.end(rank).cpu_ns()) / static_cast<double>(run_ns);
    if (busy >= kIdleBelow * shares[job.place(rank).node]) continue;
    idle.insert(rank);
    busiest = std::max(busiest, busy);
  }
  if (idle.empty()) return;
  findings.push_back(fmt::format("{} idle for {}% of the run", with_verb(idle, "was", "were"),
                                 static_cast<int>(100 * (1 - busiest))));
}

void summarize_gpus(const JobRecord& job, const RankSet& ranks,
                    std::vector<std::string>& sentences) {
  RankSet with_share;
  RankSet with_memory;
  std::map<std::string, RankSet> failures;
  for (const Rank rank : ranks) {
    const v1::GpuUsage& gpu = job.end(rank).gpu();
    if (gpu.has_busy_share()) with_share.insert(rank);
    if (gpu.has_memory_bytes()) with_memory.insert(rank);
    if (!gpu.failure().empty()) failures[gpu.failure()].insert(rank);
  }
  if (!with_share.empty()) {
    const Spread use = spread_of(with_share, [&](Rank rank) {
      return static_cast<uint64_t>(std::llround(100 * job.end(rank).gpu().busy_share()));
    });
    // Ranks may share a GPU, so a sum would mean nothing.
    sentences.push_back(with_share.size() == 1
                            ? fmt::format("mean GPU use: {}%", use.most)
                            : fmt::format("mean GPU use: {}% to {}% (rank {}), median {}%",
                                          use.least, use.most, use.highest.value, use.median));
  }
  if (!with_memory.empty()) {
    const Spread memory =
        spread_of(with_memory, [&](Rank rank) { return job.end(rank).gpu().memory_bytes(); });
    sentences.push_back("peak GPU memory: " +
                        describe_spread(memory, with_memory.size(), name_bytes));
  }
  for (std::string& sentence : describe_gpu_failures(failures))
    sentences.push_back(std::move(sentence));
}

}  // namespace

std::string name_share(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::vector<std::string> describe_gpu_failures(const std::map<std::string, RankSet>& by_reason,
                                               const RankNamer& name) {
  std::vector<std::string> sentences;
  for (const auto& [reason, ranks] : by_reason | std::views::take(kMostFindingsOfAKind)) {
    sentences.push_back(
        fmt::format("the GPUs of {} could not be read: {}", name(ranks), printable(reason)));
  }
  return sentences;
}

std::string name_bytes(uint64_t bytes) {
  constexpr auto kUnits = std::to_array<std::string_view>({"KiB", "MiB", "GiB", "TiB", "PiB"});
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1000 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.{}f} {}", amount, amount < 100 && unit > 0 ? 1 : 0, kUnits[unit]);
}

std::string name_duration(int64_t duration_ns) {
  const int64_t seconds = duration_ns / kSecond;
  if (seconds >= 100)
    return fmt::format("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
  const int decimals = 1 + int{seconds < 1} + int{duration_ns < kSecond / 10};
  return fmt::format("{:.{}f} s", static_cast<double>(duration_ns) / kSecond, decimals);
}

std::vector<std::string> summarize_usage(const JobRecord& job, const TopologyLookup& topology_of) {
  RankSet ranks;
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    if (job.end(rank).has_cpu_ns()) ranks.insert(rank);
  }
  if (ranks.empty()) return {};
  const auto memory_of = [&](Rank rank) { return job.end(rank).peak_memory_bytes(); };
  const Spread cpu = spread_of(ranks, [&](Rank rank) { return job.end(rank).cpu_ns(); });
  const Spread memory = spread_of(ranks, memory_of);
  const auto name_time = [](uint64_t time_ns) {
    return name_duration(static_cast<int64_t>(time_ns));
  };
  std::vector<std::string> sentences{
      "CPU time: " + describe_spread(cpu, ranks.size(), name_time),
      "peak memory: " + describe_spread(memory, ranks.size(), name_bytes)};
  summarize_gpus(job, ranks, sentences);
  find_crowded_threads(job, ranks, topology_of, sentences);
  find_idle_ranks(job, ranks, sentences);
  RankSet large;
  for (const Rank rank : ranks) {
    if (memory_of(rank) > std::max(2 * memory.median, kSmallMemory)) large.insert(rank);
  }
  if (!large.empty())
    sentences.push_back(name_ranks(large) + " needed more than twice the median memory");
  return sentences;
}

}  // namespace rankd
