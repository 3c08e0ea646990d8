#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/os/environment.h"
#include "lib/base/os/spawn.h"
#include "lib/model/command/rank_command.h"
#include "lib/shepherd/ranks/torch_variables.h"
#include "lib/shepherd/wireup/job_map.h"

namespace rankd {

// Works out everything about a rank's process but its descriptors: command, environment, directory,
// limits and binding.
class RankSetup {
 public:
  // A standalone job is on the caller's own host.
  RankSetup(const JobMap& map, bool standalone, TorchMaster master);

  RankContext context(uint32_t local, uint32_t port) const;
  // `wireup_variables` lead to the PMIx server, and to PMI if that is not on kPmiFd.
  Result<SpawnRequest> request(uint32_t local, RankCommand command,
                               const std::vector<std::string>& wireup_variables) const;
  // For a program that runs beside the rank. Nothing in its variables leads to the job's wire-up.
  Result<SpawnRequest> request_beside(uint32_t local, RankCommand command) const;

 private:
  void enter_preload_folder(RankCommand& command) const;
  void replace_other_ranks_variables(Environment& environment) const;
  void describe_for_nesting(const v1::Binding& binding, Environment& environment) const;
  Environment variables_of(uint32_t local, const RankCommand& command) const;
  Result<SpawnRequest> finish(uint32_t local, RankCommand command,
                              const Environment& environment) const;

  const JobMap& map_;
  bool standalone_;
  TorchMaster master_;
  bool needs_loopback_ = false;
  bool is_in_slurm_job_ = false;
  // What is the same for every rank here.
  Environment inherited_;
  SpawnRequest shared_;
};

}  // namespace rankd
