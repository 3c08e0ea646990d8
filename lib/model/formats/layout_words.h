// The values of --map-by, --rank-by and --bind-to, in Open MPI's grammar and in MPICH's.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"
#include "rankd/v1/placement.pb.h"

namespace rankd {

// The parts of a --map-by value that v1::Layout has no field for.
struct MapBy {
  // Whether the value names a mapping policy. ":OVERSUBSCRIBE", for example, has only a modifier.
  bool names_policy = false;
  bool is_rankfile = false;
  // The path of the rankfile, or of the host file for sequential mapping.
  std::string file;
  std::optional<bool> oversubscribe;
  // The count in MPICH's "socket:2". 0 if there is none.
  uint32_t stride = 0;
};

// Each parser sets the fields of `layout` that the value mentions, and leaves the other fields
// alone.
Result<MapBy> parse_map_by(std::string_view text, v1::Layout& layout);
Result<> parse_rank_by(std::string_view text, v1::Layout& layout);
Result<> parse_bind_to(std::string_view text, v1::Layout& layout);

// A layout's policies in words, without their modifiers. A policy that the layout leaves to the
// dialect is "default".
struct LayoutWords {
  std::string map_by;
  std::string rank_by;
  std::string bind_to;
};
LayoutWords describe_layout(const v1::Layout& layout);

}  // namespace rankd
