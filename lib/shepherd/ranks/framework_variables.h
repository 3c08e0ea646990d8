// The variables by which PyTorch and JAX learn of a job's other ranks.
#pragma once

#include <cstdint>
#include <string>

#include "lib/base/os/environment.h"
#include "lib/shepherd/wireup/job_map.h"

namespace rankd {

// Where the ranks of a framework meet: rank 0's host, and a port that is free there.
struct Coordinator {
  std::string address;
  std::string port;
};

// The address at which every host reaches rank 0's. All hosts work out the same one.
std::string first_host_address(const JobMap& map);
// Called on rank 0's host, this can also find the address of the controller's own host.
std::string own_address_for_peers(const JobMap& map);

// Where a rank of the torch preset may leave its exception.
std::string torch_error_file(const JobMap& map, Rank rank);

// Sets TORCHELASTIC_RUN_ID, by which frameworks detect torchrun, and TORCHELASTIC_MAX_RESTARTS.
// Both hold for all attempts if the submitter has put them among the job's variables, as rankrun
// does.
void set_torch_run_variables(const v1::JobSpec& spec, uint64_t job, Environment& environment);

// Sets the variables that torchrun would set for this rank.
//
// A script selects its GPU by LOCAL_RANK, so showing a rank only its own GPU would break it.
// Instead each rank sees all of the job's GPUs on its host, ordered so that the rank's first GPU
// has the index LOCAL_RANK.
void set_torch_variables(const JobMap& map, uint32_t local, const Coordinator& master,
                         Environment& environment);

// JAX takes this variable of Open MPI 4's mpirun as the sign of that launcher. It then reads
// OMPI_COMM_WORLD_*, and derives its coordinator's port from the job's number in the variable.
void describe_as_open_mpi_for_jax(const JobMap& map, uint32_t local, Environment& environment);

}  // namespace rankd
