#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/os/environment.h"
#include "lib/base/os/spawn.h"
#include "lib/model/command/rank_command.h"
#include "lib/shepherd/ranks/framework_variables.h"
#include "lib/shepherd/wireup/job_map.h"

namespace rankd {

// Builds the SpawnRequest of each local rank: command, environment, directory, limits and binding.
// The caller adds the descriptors. The map must outlive this object.
class RankSetup {
 public:
  // `standalone` says that the job runs without daemons, on the caller's own host.
  RankSetup(const JobMap& map, bool standalone, Coordinator master);

  const Environment& inherited() const { return inherited_; }
  RankContext context(uint32_t local, uint32_t port) const;
  // `wireup_variables` tell the rank where the PMIx server and the PMI server are.
  Result<SpawnRequest> request(uint32_t local, RankCommand command,
                               const std::vector<std::string>& wireup_variables) const;
  // The request for a program that runs beside the rank, as with `rankctl exec`. It gets no wire-up
  // variables.
  Result<SpawnRequest> request_beside(uint32_t local, RankCommand command) const;

 private:
  void choose_directory(uint32_t local, RankCommand& command) const;
  void replace_other_ranks_variables(Environment& environment) const;
  void describe_for_nesting(const v1::Binding& binding, Environment& environment) const;
  Environment variables_of(uint32_t local, const RankCommand& command) const;
  Result<SpawnRequest> finish(uint32_t local, RankCommand command,
                              const Environment& environment) const;

  const JobMap& map_;
  bool standalone_;
  Coordinator master_;
  bool needs_loopback_ = false;
  bool is_in_slurm_job_ = false;
  // The variables and settings that all local ranks have in common.
  Environment inherited_;
  SpawnRequest shared_;
};

}  // namespace rankd
