// The variables that make UCX, NCCL and libfabric use certain network cards.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/base/os/environment.h"
#include "lib/model/topology/topology.h"
#include "rankd/v1/placement.pb.h"

namespace rankd {

// NAME=VALUE entries for `chosen`, which are some of the machine's cards and all on one fabric.
std::vector<std::string> variables_for_nics(const Topology& topology,
                                            std::span<const Nic* const> chosen);

// The variable by which the user has already made the choice that `entry` would make. Empty if the
// user has set none.
std::string_view find_users_choice(std::string_view entry, const Environment& environment);

// Sets the binding's variables for its cards, except where the user has chosen. RANKD_NIC_SETTINGS
// then lists the entries, so that a job inside the rank can tell them from the user's.
void set_nic_variables(const v1::Binding& binding, Environment& environment);
// Removes the variables that set_nic_variables() gave an enclosing rank, unless they have changed.
void drop_enclosing_nic_variables(Environment& environment);

}  // namespace rankd
