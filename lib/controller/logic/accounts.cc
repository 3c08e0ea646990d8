#include "lib/controller/logic/accounts.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "lib/base/core/text.h"
#include "lib/model/job/layout.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

// A user can forge what their ranks have used. These bounds keep the sums from overflowing.
constexpr uint64_t kMostBusyThreads = 8192;
constexpr uint64_t kMostMemoryBytes = uint64_t{1} << 49;

// How much of `gpus` lies in the seats that a plan leaves to other jobs.
double count_unused_seats(const v1::NodePlan& node_plan, const GpuSet& gpus,
                          const Topology& topology) {
  const GpuSeats seats = GpuSeats::of(node_plan).on(gpus);
  const GpuSet shared = cards_of(seats.units());
  double unused = 0;
  for (const GpuDevice& gpu : topology.gpu_devices()) {
    if (shared.contains(gpu.number)) unused += 1 - seats.share_of(gpu);
  }
  return unused;
}

// Cores and GPUs that a job shares with its enclosing job are charged to the enclosing job.
void count_resources(const Job& job, const Job* parent, NodeTable& nodes, wire::Account& line) {
  std::map<std::string_view, Resources> of_parent;
  if (parent != nullptr) {
    for (const v1::NodePlan& node_plan : parent->record.plan().nodes())
      of_parent[node_plan.host()] = footprint_of(parent->record.plan(), node_plan);
  }
  size_t cores = 0;
  size_t gpus = 0;
  double uncharged_gpus = 0;
  for (const v1::NodePlan& node_plan : job.record.plan().nodes()) {
    Resources taken = footprint_of(job.record.plan(), node_plan);
    if (const auto shared = of_parent.find(node_plan.host()); shared != of_parent.end()) {
      taken.cpus -= shared->second.cpus;
      taken.gpus -= shared->second.gpus;
    }
    const Topology& topology = *nodes.at(node_plan.host()).topology;
    cores += topology.count_cores(taken.cpus);
    gpus += taken.gpus.size();
    uncharged_gpus += count_unused_seats(node_plan, taken.gpus, topology);
  }
  line.set_cores(cores);
  line.set_gpus(gpus);
  if (uncharged_gpus > 0) line.set_charged_gpus(static_cast<double>(gpus) - uncharged_gpus);
}

void sum_ranks(const Job& job, uint64_t elapsed_ms, v1::DailyUsage& usage) {
  const uint64_t most_us = (elapsed_ms + 1000) * 1000 * kMostBusyThreads;
  uint64_t cpu_us = 0;
  uint64_t peak_bytes = 0;
  for (Rank rank; rank.value < job.record.size(); ++rank.value) {
    cpu_us += std::min(job.record.end(rank).cpu_ns() / 1000, most_us);
    peak_bytes = std::max(peak_bytes, job.record.end(rank).peak_memory_bytes());
  }
  // The jobs that ran inside a task have accounts of their own.
  cpu_us -= std::min(cpu_us, job.inner_cpu_ns / 1000);
  usage.set_cpu_ms(cpu_us / 1000);
  usage.set_peak_memory_bytes(std::min(peak_bytes, kMostMemoryBytes));
}

// When the job stopped using its cores. That is when the controller heard of the job's end, unless
// the report had to wait for a node to come back into contact, as after an outage or a restore.
int64_t time_of_last_use(const Job& job, const v1::JobSummary& summary) {
  constexpr int64_t kCatchUpTime = 5 * kSecond;
  if (summary.ended_ns() - job.resumed_ns > kCatchUpTime) return summary.ended_ns();
  int64_t last_ns = summary.started_ns();
  for (Rank rank; rank.value < job.record.size(); ++rank.value)
    last_ns = std::max(last_ns, job.record.end(rank).time_ns());
  for (const JobRecord& child : job.record.spawned()) {
    for (Rank rank; rank.value < child.size(); ++rank.value)
      last_ns = std::max(last_ns, child.end(rank).time_ns());
  }
  // A rank that was stopped before it had started has no time.
  return last_ns > summary.started_ns() && last_ns < job.resumed_ns ? last_ns : summary.ended_ns();
}

}  // namespace

const char* result_word(const v1::JobResult& result) {
  if (result.unknown_end()) return "unknown";
  switch (result.stop_reason()) {
    case v1::STOP_REASON_NONE:
      return result.exit_code() == 0 ? "succeeded" : "failed";
    case v1::STOP_REASON_RANK_FAILED:
      return "failed";
    case v1::STOP_REASON_TIMEOUT:
      return "timeout";
    case v1::STOP_REASON_CANCELLED:
      return "cancelled";
    case v1::STOP_REASON_ABANDONED:
      return "abandoned";
    default:
      return "runtime_error";
  }
}

std::string describe_cause(const v1::JobResult& result) {
  if (result.has_cause()) {
    const v1::RankStatus& rank = result.cause();
    return fmt::format("rank {} on {} {}", rank.rank(), rank.host(), name_outcome(rank.end()));
  }
  if (!result.message().empty() || result.exit_code() == 0) return result.message();
  for (const v1::HistogramRow& row : result.histogram()) {
    if (row.outcome() == v1::OUTCOME_EXITED && row.code() == 0) continue;
    v1::RankEnd end;
    end.set_outcome(row.outcome());
    end.set_signal(row.signal());
    if (row.has_code()) end.set_code(row.code());
    return name_ranks(RankSet::parse(row.ranks()).value_or(RankSet())) + " " + name_outcome(end);
  }
  return result.lost_output().empty() ? "a job that it spawned failed" : "some output was lost";
}

JobAccount make_account(const Job& job, const v1::JobSummary& summary, JobTable& jobs,
                        NodeTable& nodes) {
  constexpr size_t kLongestProgram = 4096;
  const v1::JobResult& result = *job.record.result();
  const bool is_billed = job.record.planned() && !result.unknown_end();
  const int64_t ended_ns = is_billed ? time_of_last_use(job, summary) : summary.ended_ns();
  const uint64_t elapsed_ms =
      is_billed ? std::max<int64_t>(ended_ns - summary.started_ns(), 0) / kMillisecond : 0;
  JobAccount account{.job = job.id()};
  wire::Account& line = account.line.emplace();
  count_resources(job, jobs.find(JobId(job.header.parent())), nodes, line);

  v1::DailyUsage& usage = account.usage;
  usage.set_day_ns(ended_ns / kDay * kDay);
  usage.set_uid(summary.uid());
  usage.set_user(summary.user());
  usage.set_jobs(1);
  usage.set_failed_jobs(result.exit_code() == 0 || result.unknown_end() ? 0 : 1);
  usage.set_core_ms(line.cores() * elapsed_ms);
  usage.set_gpu_ms(line.has_charged_gpus()
                       ? std::llround(line.charged_gpus() * static_cast<double>(elapsed_ms))
                       : line.gpus() * elapsed_ms);
  if (is_billed) sum_ranks(job, elapsed_ms, usage);

  line.set_job(summary.job());
  line.set_user(summary.user());
  line.set_uid(summary.uid());
  line.set_name(summary.name());
  line.set_program(to_valid_utf8(summary.program().substr(0, kLongestProgram)));
  line.set_allocation(summary.allocation());
  line.set_parent(job.header.parent());
  *line.mutable_labels() = summary.labels();
  line.set_submitted(utc_time(summary.submitted_ns(), 3));
  if (job.record.planned()) line.set_started(utc_time(summary.started_ns(), 3));
  line.set_ended(utc_time(ended_ns, 3));
  line.set_seconds(static_cast<double>(elapsed_ms) / 1000);
  line.set_hosts(summary.hosts());
  line.set_ranks(summary.size());
  line.set_cpu_seconds(static_cast<double>(usage.cpu_ms()) / 1000);
  line.set_peak_memory_bytes(static_cast<double>(usage.peak_memory_bytes()));
  line.set_exit_code(result.exit_code());
  line.set_result(result_word(result));
  line.set_cause(describe_cause(result));
  return account;
}

}  // namespace rankd
