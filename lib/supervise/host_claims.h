#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "lib/loop/connection.h"
#include "lib/sets/id_set.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

// Claims on this machine's CPUs and GPUs, which keep standalone runs and separate clusters apart,
// across users. A claim is a name in the kernel's abstract socket namespace: it needs no file and
// no rights, it ends when its holder does, and connecting to it tells who the holder is.
class HostClaims {
 public:
  explicit HostClaims(Loop& loop) : loop_(loop) {}

  // All or nothing. Jobs of this process may share a claim.
  bool claim(JobId job, const CpuSet& cpus, const GpuSet& gpus);
  void release(JobId job);

  // Which of these other processes have claimed.
  wire::ForeignClaims probe(const CpuSet& cpus, const GpuSet& gpus) const;

 private:
  struct Claim {
    std::unique_ptr<Acceptor> listener;
    std::set<JobId> jobs;
  };

  bool claim_name(JobId job, const std::string& name);

  Loop& loop_;
  std::map<std::string, Claim> claims_;
};

}  // namespace rankd
