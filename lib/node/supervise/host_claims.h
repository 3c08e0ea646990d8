#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "lib/base/loop/connection.h"
#include "lib/base/sets/id_set.h"
#include "lib/model/topology/gpu_device.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// Claims on this machine's CPUs and GPUs, which keep standalone runs and separate clusters apart,
// across users. A claim is a name in the kernel's abstract socket namespace: it needs no file and
// no rights, it ends when its holder does, and connecting to it tells who the holder is.
//
// A GPU's claim is named for its PCI address, because each device cgroup numbers its GPUs from 0.
//
// Inside a rank, whose job has claimed its CPUs and GPUs already, the names are in that job's
// scope.
//
// Any local user can take a name, so a system daemon yields to no claim (kInsisting). It still
// takes each name as soon as that is free, to keep other launchers off its jobs' cores.
class HostClaims {
 public:
  enum class Manner { kYielding, kInsisting };

  explicit HostClaims(Loop& loop, Manner manner = Manner::kYielding);
  HostClaims(const HostClaims&) = delete;

  // Says which GPU each number stands for from now on. Claims stay with their GPUs.
  void set_gpus(std::span<const GpuDevice> gpus);

  // Claims all of the CPUs and GPUs and returns true, or claims none. Jobs of this process may
  // share a claim.
  bool claim(JobId job, const CpuSet& cpus, const GpuSet& gpus);
  void release(JobId job);
  void transfer(JobId from, JobId to);

  // Which of these CPUs and GPUs other processes have claimed, or our own jobs under another
  // number.
  wire::ForeignClaims probe(const CpuSet& cpus, const GpuSet& gpus) const;

 private:
  struct Claim {
    // Null while another process has the name.
    std::unique_ptr<Acceptor> listener;
    std::set<JobId> jobs;
    // For a GPU, the number under which the jobs hold it.
    Gpu number;
  };

  std::string name_of(OsCpu cpu) const;
  std::string name_of(Gpu gpu) const;
  Result<std::unique_ptr<Acceptor>> bind_name(const std::string& name);
  void bind_missing_names();
  bool claim_name(JobId job, const std::string& name);
  bool claim_gpu(JobId job, Gpu gpu);
  const Claim* renumbered_claim(Gpu gpu) const;
  std::optional<pid_t> find_holder(const std::string& name) const;

  Loop& loop_;
  Manner manner_;
  Timer retry_timer_;
  // What the names of claims begin with.
  std::string cpu_prefix_ = "rankd/";
  std::string gpu_prefix_ = "rankd/";
  std::map<Gpu, std::string> gpu_names_;
  std::map<std::string, Claim> claims_;
};

}  // namespace rankd
