// The last step of placement, for NIC_CHOICE_NEAREST: which network cards each rank uses. Cards are
// not held, so the choice depends on no other job. docs/reference/devices.md gives the rules.
#pragma once

#include "lib/model/placement/planner.h"

namespace rankd {

// Adds the cards and their variables to the bindings of a plan that was made on `offer`, and the
// notices that they call for.
void choose_nics(const v1::JobSpec& spec, const ClusterOffer& offer, v1::Plan& plan);

}  // namespace rankd
