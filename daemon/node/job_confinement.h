#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "lib/model/placement/memory_use.h"
#include "lib/model/topology/topology.h"
#include "lib/node/supervise/confinement.h"
#include "lib/service/config/config.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// Holds each job of this node to what rankctld has given it, as far as the node's cgroup
// controllers allow. A job gets its own limits. Where a user's jobs share cores, their limits add
// up to more than rankctld has counted, so the user's cgroup gets that count as its limit.
class JobConfinement : public Confinement {
 public:
  // Fails if the configured cgroup cannot be used.
  static Result<std::unique_ptr<JobConfinement>> create(const NodeConfig& config);

  // Empty where jobs get no cgroup.
  const std::string& root() const { return root_; }
  // Counts a job that an earlier run of the daemon has confined.
  void adopt(const wire::Launch& launch);

  void set_machine(std::shared_ptr<const Topology> topology, const CpuSet& offered) override;
  void set_gpus(std::shared_ptr<const Topology> topology) override {
    topology_ = std::move(topology);
  }
  void describe(wire::NodeDescription& description) const override;
  Result<> confine(const std::string& cgroup, const wire::Launch& launch) override;
  void set_gpu_variables(wire::Launch& launch) const override;
  void release(JobId job) override;

 private:
  struct Job {
    uid_t user = 0;
    uint64_t memory_bytes = 0;
    MemoryCharge charge;
  };
  // The kernel reclaims memory while it lowers a limit, which can take seconds. So a thread writes
  // a user's limit, and always the newest value.
  struct UserMemory {
    std::mutex writing;
    // 0 means no limit. UINT64_MAX means that the present limit is not known.
    std::atomic<uint64_t> bytes = UINT64_MAX;
  };

  explicit JobConfinement(const NodeConfig& config) : config_(config) {}

  Result<> find_controllers();
  Result<> hide_gpus(const std::string& cgroup, const GpuSet& visible) const;
  uint64_t most_processes(const CpuSet& cpus) const;
  void limit_user(uid_t user);

  const NodeConfig& config_;
  std::string root_;
  bool limits_cpus_ = false;
  bool limits_memory_ = false;
  bool limits_processes_ = false;
  bool limits_gpus_ = false;
  std::shared_ptr<const Topology> topology_;
  size_t cores_ = 1;
  // How many processes all jobs may have: half of what the kernel allows.
  uint64_t all_processes_ = 0;
  std::map<JobId, Job> jobs_;
  std::map<uid_t, std::shared_ptr<UserMemory>> users_;
};

}  // namespace rankd
