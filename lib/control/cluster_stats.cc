#include "lib/control/cluster_stats.h"

#include <algorithm>

#include "lib/control/job_table.h"

namespace rankd {
namespace {

void count_cores(const Node& node, ClusterStats::Cores& cores) {
  CpuSet taken;
  const auto count_taken = [&] {
    return taken.empty() ? 0 : node.topology->count_cores(taken & node.cpus);
  };
  for (const auto& [job, share] : node.jobs) taken |= share.cpus;
  for (const Holding& claim : node.foreign_claims) taken |= claim.cpus;
  const size_t held = count_taken();
  for (const auto& [id, share] : node.allocations) taken |= share.cpus;
  const size_t held_or_reserved = count_taken();

  cores.held += held;
  cores.reserved += held_or_reserved - held;
  const bool usable = node.state == v1::NODE_STATE_UP && !node.stored.drained();
  (usable ? cores.free : cores.unavailable) +=
      node.topology->count_cores(node.cpus) - held_or_reserved;
}

}  // namespace

ClusterStats collect_stats(NodeTable& nodes, JobTable& jobs) {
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
    count_cores(node, stats.cores);
  }
  for (const auto& [id, job] : jobs.all()) {
    const v1::JobState state = job.record.state();
    if (state == v1::JOB_STATE_WAITING) ++stats.jobs.waiting;
    if (state == v1::JOB_STATE_RUNNING) ++stats.jobs.running;
    if (state == v1::JOB_STATE_STOPPING) ++stats.jobs.stopping;
  }
  return stats;
}

}  // namespace rankd
