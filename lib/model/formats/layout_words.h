// The values of --map-by, --rank-by and --bind-to, in Open MPI's grammar and in MPICH's.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"
#include "rankd/v1/placement.pb.h"

namespace rankd {

// What a --map-by says beyond the layout.
struct MapBy {
  // The value names a way of mapping, and not only modifiers as ":OVERSUBSCRIBE" does.
  bool names_policy = false;
  bool is_rankfile = false;
  // The rankfile, or the file of a sequence.
  std::string file;
  std::optional<bool> oversubscribe;
  // The count in MPICH's "socket:2". 0 if there is none.
  uint32_t stride = 0;
};

// Each sets the fields of `layout` that its value speaks of, and leaves the others.
Result<MapBy> parse_map_by(std::string_view text, v1::Layout& layout);
Result<> parse_rank_by(std::string_view text, v1::Layout& layout);
Result<> parse_bind_to(std::string_view text, v1::Layout& layout);

// The policies without their modifiers. One that the layout leaves to the dialect is "default".
struct LayoutWords {
  std::string map_by;
  std::string rank_by;
  std::string bind_to;
};
LayoutWords describe_layout(const v1::Layout& layout);

}  // namespace rankd
