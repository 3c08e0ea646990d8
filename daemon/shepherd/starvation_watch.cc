#include "daemon/shepherd/starvation_watch.h"

#include <sched.h>

#include <array>

#include "lib/model/job/job_record.h"
#include "lib/shepherd/ranks/widening.h"

namespace rankd {
namespace {

constexpr std::chrono::milliseconds kQuickLookGap(500);
// A look reads all of /proc. Where only a hint can come of it, many short jobs may share the host.
constexpr std::chrono::milliseconds kRationedLookGap(2000);
constexpr std::chrono::milliseconds kLongestLookGap(10'000);
// Of the last seven looks.
constexpr size_t kStarvedLooks = 5;

// A thread that has chosen its own CPUs keeps them.
void move_threads(const ProcessTree& tree, pid_t rank, const CpuSet& from, const CpuSet& to) {
  std::array<cpu_set_t, 8> mask{};
  for (const OsCpu cpu : to) CPU_SET_S(cpu.value, sizeof(mask), mask.data());
  for (const pid_t process : tree.family_of(rank)) {
    for (const pid_t thread : list_threads(process)) {
      if (read_affinity(thread).value_or(CpuSet()) == from)
        sched_setaffinity(thread, sizeof(mask), mask.data());
    }
  }
}

}  // namespace

StarvationWatch::StarvationWatch(Loop& loop, const JobMap& map, const Ranks& ranks,
                                 std::function<void(v1::Starvation)> report)
    : map_(map),
      ranks_(ranks),
      report_(std::move(report)),
      spare_(CpuSet::parse(map.launch.node_plan().spare_cpus()).value_or(CpuSet())),
      claims_(loop),
      calm_gap_(spare_.empty() ? kRationedLookGap : kQuickLookGap),
      timer_(loop, [this] { look(); }) {
  bool is_any_bound = false;
  for (uint32_t local = 0; local < map.local_size(); ++local) {
    masks_.push_back(CpuSet::parse(map.binding(local).cpus()).value_or(CpuSet()));
    is_any_bound |= map.binding(local).bound();
  }
  if (is_any_bound && !map.launch.synthetic_topology()) timer_.start(calm_gap_);
}

// Threads that meet at barriers are often not all ready at one moment. The time that they have run
// and waited for a CPU since the last look shows them all the same.
uint32_t StarvationWatch::count_ready_threads(const ProcessTree& tree, pid_t pid, uint32_t local) {
  // An average of 1.25 threads counts as two.
  constexpr double kRoundingUp = 0.75;
  const UsageReading now = read_usage(tree, pid);
  const auto [earlier, is_first] = readings_.try_emplace(local, now);
  if (is_first) return now.ready_threads;
  const v1::RankUsage usage = usage_between(std::exchange(earlier->second, now), now);
  const auto average = static_cast<uint32_t>(usage.cpu_share() + usage.wait_share() + kRoundingUp);
  return std::max(now.ready_threads, std::min(average, usage.threads()));
}

void StarvationWatch::look() {
  const ProcessTree tree;
  bool has_suspect = false;
  for (const auto& [pid, local] : ranks_.running()) {
    const uint32_t threads = count_ready_threads(tree, pid, local);
    // A rank may have widened itself.
    const bool is_starved =
        threads > masks_[local].size() && map_.binding(local).bound() &&
        threads > read_affinity(tree.real_program_of(pid)).value_or(CpuSet()).size();
    Looks& looks = looks_[local];
    (looks.starved <<= 1)[0] = is_starved;
    looks.most_threads = looks.starved.any() ? std::max(looks.most_threads, threads) : 0;
    has_suspect |= looks.starved.any();
    if (looks.starved.count() < kStarvedLooks) continue;
    handle_finding(tree, local, looks.most_threads);
    looks_.clear();
    has_suspect = false;
    break;
  }
  if (reports_ == kMostStarvations || (reports_ > 0 && spare_.empty())) return;
  calm_gap_ = std::min(calm_gap_ * 5 / 4, kLongestLookGap);
  timer_.start(has_suspect ? kQuickLookGap : calm_gap_);
}

void StarvationWatch::handle_finding(const ProcessTree& tree, uint32_t local, uint32_t threads) {
  v1::Starvation finding;
  finding.set_rank(map_.rank(local).value);
  finding.set_threads(threads);
  finding.set_cpus(masks_[local].size());
  if (widen(tree, threads)) {
    for (const CpuSet& mask : masks_) finding.add_widened_cpus(mask.to_string());
  } else if (reports_ > 0) {
    return;
  }
  finding.set_serial(++reports_);
  report_(std::move(finding));
}

// The spare CPUs of the cores that no other job holds any part of.
CpuSet StarvationWatch::find_free_cpus() const {
  CpuSet taken;
  const wire::ForeignClaims claims = claims_.probe(topology_->whole_cores(spare_), {});
  for (const v1::Holding& holding : claims.holdings())
    taken |= CpuSet::parse(holding.cpus()).value_or(CpuSet());
  return spare_ - topology_->whole_cores(taken);
}

bool StarvationWatch::widen(const ProcessTree& tree, uint32_t threads) {
  if (spare_.empty()) return false;
  if (!topology_) topology_ = Topology::discover(Topology::Devices::kSkip).value_or(nullptr);
  if (!topology_) return false;
  std::vector<CpuSet> running;
  for (const auto& [pid, local] : ranks_.running()) running.push_back(masks_[local]);
  const std::vector<CpuSet> wider = widen_evenly(*topology_, running, find_free_cpus(), threads);
  CpuSet added;
  for (const CpuSet& mask : wider) added |= mask & spare_;
  // Each claim has a number of its own, since one that fails gives up all that has its number.
  if (added.empty() || !claims_.claim(JobId(reports_ + 1), topology_->whole_cores(added), {}))
    return false;
  spare_ -= added;
  // The second pass finds what was started with the old mask during the first.
  for (const ProcessTree& processes : {tree, ProcessTree()}) {
    for (size_t index = 0; const auto& [pid, local] : ranks_.running()) {
      move_threads(processes, pid, running[index], wider[index]);
      masks_[local] = wider[index++];
    }
  }
  return true;
}

}  // namespace rankd
