// Measures the CPU time of plan_job() on simulated clusters of like nodes. It is not a test.
#include <algorithm>
#include <ctime>

#include "lib/model/placement/planner.h"

namespace rankd {
namespace {

ClusterOffer make_cluster(size_t nodes, size_t busy_nodes) {
  const auto machine = Topology::from_description("package:2 l3:4 [numa] core:8 pu:2").value();
  ClusterOffer offer;
  for (size_t at = 0; at < nodes; ++at) {
    offer.nodes.push_back({fmt::format("n{}", at), machine, machine->cpus()});
    if (at < busy_nodes) offer.nodes.back().holdings.push_back({"job 1", machine->cpus()});
  }
  return offer;
}

v1::JobSpec job_of(uint32_t size) {
  v1::JobSpec spec;
  spec.add_apps()->mutable_placement()->set_size(size);
  return spec;
}

void measure(std::string_view name, const v1::JobSpec& spec, const ClusterOffer& offer) {
  std::vector<double> times;
  for (int run = 0; run < 5; ++run) {
    const std::clock_t start = std::clock();
    plan_job(spec, offer).value();
    times.push_back(1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  std::ranges::sort(times);
  fmt::print("{:<58}{:8.1f} ms\n", name, times[times.size() / 2]);
}

void measure_all() {
  constexpr uint32_t kMillion = 1 << 20;
  measure("1 rank, 10,000 idle nodes", job_of(1), make_cluster(10'000, 0));
  measure("1 rank, 10,000 nodes of which 9,999 are busy", job_of(1), make_cluster(10'000, 9'999));
  const ClusterOffer idle = make_cluster(16'384, 0);
  v1::JobSpec spec = job_of(kMillion);
  measure("1,048,576 ranks on 16,384 nodes", spec, idle);
  measure("the same, round 1,000 busy nodes", spec, make_cluster(17'384, 1'000));
  spec.mutable_placement()->mutable_layout()->mutable_mapping()->set_level(v1::LEVEL_NUMA);
  spec.mutable_placement()->mutable_layout()->set_numbering(v1::NUMBERING_SPAN);
  measure("the same, idle, with --map-by numa --rank-by span", spec, idle);
  spec = job_of(kMillion);
  for (uint32_t rank = 0; rank < kMillion; ++rank) {
    v1::RankPlace& place = *spec.mutable_placement()->add_ranks();
    place.set_host(idle.nodes[rank / 64].name);
    place.add_cores()->set_cores(std::to_string(rank % 64));
  }
  measure("the same, idle, from a rankfile that is already read", spec, idle);
}

}  // namespace
}  // namespace rankd

int main() { rankd::measure_all(); }
