// The real NodeAgent, with simulated ranks. Its host carries its messages and runs its tasks.
#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "lib/model/topology/topology.h"
#include "tests/benchmarks/simulated_ranks.h"

namespace rankd {

class SimulatedNode : private Machine {
 public:
  struct Host {
    std::function<int64_t()> clock;
    std::function<void(wire::FromNode)> send;
    std::function<void()> reset_link;
    // Runs a task after the present one.
    std::function<void(std::function<void()>)> post;
    SimulatedRanks::Ends ends = SimulatedRanks::Ends::kOneByOne;
  };

  static wire::NodeDescription describe(uint32_t number, const Topology& topology) {
    wire::NodeDescription description;
    description.set_name(fmt::format("sim{}", number));
    description.set_topology(topology.to_xml());
    description.set_cpus(topology.cpus().to_string());
    description.set_address(":1");
    description.set_boot_id(description.name());
    description.set_takes_claims(true);
    return description;
  }

  SimulatedNode(wire::NodeDescription description, Host host)
      : host_(std::move(host)), agent_(std::move(description), *this) {}

  NodeAgent& agent() { return agent_; }
  bool is_idle() const { return jobs_.empty(); }
  void release_ranks() {
    for (auto& [job, ranks] : jobs_) ranks.release();
  }

 private:
  int64_t now_ns() override { return host_.clock(); }
  void send(wire::FromNode message) override { host_.send(std::move(message)); }
  void reset_link() override { host_.reset_link(); }

  Result<> start_job(wire::Launch launch, const wire::Routes& /*routes*/) override {
    const JobId job(launch.job());
    jobs_.try_emplace(job, agent_, launch, host_.ends);
    host_.post([this, job] { jobs_.at(job).start(); });
    return {};
  }
  void pass_order(JobId job, const wire::Order& order) override {
    host_.post([this, job, order] {
      if (const auto found = jobs_.find(job); found != jobs_.end())
        found->second.handle_order(order);
    });
  }
  void forget_job(JobId job) override { jobs_.erase(job); }

  void set_routes(JobId /*job*/, const wire::Routes& /*routes*/) override {}
  void kill_shepherd(JobId /*job*/) override {}
  bool claim(JobId /*job*/, const Resources& /*resources*/) override { return true; }
  void release_claims(JobId /*job*/) override {}
  wire::ForeignClaims foreign_claims() override { return {}; }

  Host host_;
  NodeAgent agent_;
  std::map<JobId, SimulatedRanks> jobs_;
};

}  // namespace rankd
