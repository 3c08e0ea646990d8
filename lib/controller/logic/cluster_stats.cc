#include "lib/controller/logic/cluster_stats.h"

#include <algorithm>

#include "lib/controller/logic/job_table.h"

namespace rankd {
namespace {

const char* state_word(const Node& node) {
  if (node.state == v1::NODE_STATE_DOWN) return "down";
  if (node.state == v1::NODE_STATE_SILENT) return "silent";
  if (node.stored.drained()) return "drained";
  return node.checking ? "checking" : "up";
}

void count_resources_of(const Node& node, const NodeHoldings& holdings, ClusterStats& stats) {
  const bool usable = std::string_view(state_word(node)) == "up";
  const auto add = [&](ClusterStats::Amounts& amounts, size_t held, size_t taken, size_t all) {
    amounts.held += held;
    amounts.reserved += taken - held;
    (usable ? amounts.free : amounts.unavailable) += all - std::min(taken, all);
  };
  const auto count_cores = [&](const CpuSet& cpus) {
    return cpus.empty() ? 0 : node.topology->count_cores(cpus & node.cpus);
  };
  CpuSet cpus;
  GpuSet gpus;
  const auto include = [&](const auto& held) {
    cpus |= held.cpus;
    gpus |= held.gpus;
  };
  for (const auto& [job, tenancy] : holdings.jobs) include(tenancy.used());
  for (const Holding& claim : holdings.foreign_claims) include(claim);
  const size_t held_cores = count_cores(cpus);
  const size_t held_gpus = (gpus & node.gpus).size();
  for (const auto& [id, reservation] : holdings.allocations) include(reservation);
  add(stats.cores, held_cores, count_cores(cpus), count_cores(node.cpus));
  add(stats.gpus, held_gpus, (gpus & node.gpus).size(), node.gpus.size());
  const uint64_t held_bytes = held_memory_bytes(node, holdings);
  add(stats.memory_bytes, held_bytes, held_bytes, node.memory_bytes());
}

}  // namespace

ClusterStats collect_stats(NodeTable& nodes, const Ledger& ledger, JobTable& jobs, int64_t now_ns) {
  ClusterStats stats;
  for (const auto& [name, node] : nodes.all()) {
    if (node.state == v1::NODE_STATE_UP) ++stats.nodes.up;
    if (node.state == v1::NODE_STATE_SILENT) ++stats.nodes.silent;
    if (node.state == v1::NODE_STATE_DOWN) ++stats.nodes.down;
    if (node.stored.drained()) ++stats.nodes.drained;
    if (const int64_t expiry_ns = node.certificate_expiry_ns(); expiry_ns != 0) {
      std::optional<int64_t>& first_ns = stats.nodes.certificate_expiry_ns;
      first_ns = std::min(first_ns.value_or(expiry_ns), expiry_ns);
    }
    stats.nodes.states.emplace_back(name, state_word(node));
    count_resources_of(node, ledger.on(node), stats);
  }
  for (const auto& [id, job] : jobs.all()) {
    const v1::JobState state = job.record.state();
    // The jobs are in the order of their submission.
    if (state == v1::JOB_STATE_WAITING && stats.jobs.waiting++ == 0)
      stats.jobs.longest_wait_ns = now_ns - job.summary().submitted_ns();
    if (state == v1::JOB_STATE_RUNNING) ++stats.jobs.running;
    if (state == v1::JOB_STATE_STOPPING) ++stats.jobs.stopping;
  }
  return stats;
}

std::vector<int64_t> collect_waits(JobTable& jobs, const Changes& changes) {
  std::vector<int64_t> waits_ns;
  for (const PackedEvent& event : changes.events) {
    const Job* job = event.kind == v1::JobEvent::kPlanned ? jobs.find(event.job) : nullptr;
    if (job != nullptr)
      waits_ns.push_back(job->record.planned_ns() - job->summary().submitted_ns());
  }
  return waits_ns;
}

}  // namespace rankd
