// The job key of the Omni-Path and PSM3 transports. Ranks can talk only if their keys are equal,
// and jobs that share a host must have different keys. Open MPI 5 and libfabric take the key from a
// variable, and leave it to the launcher to choose one.
#pragma once

#include <string>
#include <string_view>

#include "rankd/v1/job.pb.h"

namespace rankd {

inline constexpr std::string_view kTransportKeyVariable = "OMPI_MCA_orte_precondition_transports";

// The key of the job with this spec and PMIx namespace: two numbers of 16 hexadecimal digits,
// joined by "-". Every host computes the same one. A key among the first program's own variables
// wins, which is how a user or a spawning job chooses it.
std::string transport_key(const v1::JobSpec& spec, const std::string& name_space);

// Gives the key to a program that is about to be spawned, unless the program has one.
void hand_down_transport_key(const std::string& key, v1::App& spawned);

}  // namespace rankd
