// Turns one program's placement settings into the rules that place its ranks within the hosts.
#pragma once

#include "lib/cli/options/placement_settings.h"
#include "lib/model/formats/layout_words.h"

namespace rankd {

// One program's layout, with the parts of --map-by that a layout cannot hold.
struct LayoutRequest {
  v1::Layout layout;
  MapBy map_by;
};

// `environment` has the variables that pin ranks.
Result<LayoutRequest> read_layout(const PlacementSettings& settings, const Environment& environment,
                                  v1::Dialect dialect);

}  // namespace rankd
