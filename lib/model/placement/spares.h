// Keeps hosts in reserve, and puts them in the places of hosts that a job must do without.
#pragma once

#include <span>

#include "lib/model/placement/host_selection.h"

namespace rankd {

// Takes the spares out of the selection's lists. Each host that is unavailable or avoided then
// gives its turns and its slots to a spare, or else to a host on which the previous attempt had no
// ranks, so that no other rank moves. A host for which neither is left stays in the lists.
// `nodes` has the node of each of the selection's hosts, or null.
Result<> place_spares(const v1::Placement& placement, std::span<const NodeOffer* const> nodes,
                      HostSelection& selection);

// Adds the spares and the replacements to a plan that was made on the selection.
void describe_spares(const v1::JobSpec& spec, const HostSelection& selection, v1::Plan& plan);

}  // namespace rankd
