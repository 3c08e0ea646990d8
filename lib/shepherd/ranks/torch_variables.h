#pragma once

#include <cstdint>
#include <string>

#include "lib/base/os/environment.h"
#include "lib/shepherd/wireup/job_map.h"

namespace rankd {

// Where the ranks of a PyTorch job meet: rank 0's host, and a port that is free there.
struct TorchMaster {
  std::string address;
  std::string port;
};

// The value of TORCHELASTIC_RUN_ID, by which frameworks detect torchrun. It is the same for every
// attempt if the submitter has put one among the job's variables, as rankrun does.
std::string torch_run_id(const wire::Launch& launch);

// Sets the variables that torchrun would set for this rank.
//
// A script selects its GPU by LOCAL_RANK, so showing a rank only its own GPU would break it.
// Instead each rank sees all of the job's GPUs on its host, ordered so that the rank's first GPU
// has the index LOCAL_RANK.
void set_torch_variables(const JobMap& map, uint32_t local, const TorchMaster& master,
                         Environment& environment);

}  // namespace rankd
