// The environment variables in a job's spec. They often hold secrets, so they are stored apart from
// the job's events, and only until the job ends.
#pragma once

#include <algorithm>

#include "rankd/v1/status.pb.h"

namespace rankd {

// Moves every variable out of `spec`, into a JobSpec that has nothing else. The result is empty if
// there was no variable.
inline v1::JobSpec extract_variables(v1::JobSpec& spec) {
  v1::JobSpec variables;
  bool has_any = !spec.environment().empty() || !spec.rank_environment().empty();
  variables.mutable_environment()->Swap(spec.mutable_environment());
  variables.mutable_rank_environment()->Swap(spec.mutable_rank_environment());
  const auto assign_from_each = [&](auto& parts, auto& taken) {
    for (auto& part : parts) {
      has_any |= !part.environment().empty();
      taken.Add()->mutable_environment()->Swap(part.mutable_environment());
    }
  };
  assign_from_each(*spec.mutable_apps(), *variables.mutable_apps());
  assign_from_each(*spec.mutable_overrides(), *variables.mutable_overrides());
  if (!has_any) variables.Clear();
  return variables;
}

// Undoes extract_variables().
inline void put_variables(v1::JobSpec variables, v1::JobSpec& spec) {
  spec.mutable_environment()->Swap(variables.mutable_environment());
  spec.mutable_rank_environment()->Swap(variables.mutable_rank_environment());
  const auto put_in_each = [](auto& taken, auto& parts) {
    for (int at = 0; at < std::min(taken.size(), parts.size()); ++at)
      parts[at].mutable_environment()->Swap(taken[at].mutable_environment());
  };
  put_in_each(*variables.mutable_apps(), *spec.mutable_apps());
  put_in_each(*variables.mutable_overrides(), *spec.mutable_overrides());
}

// Removes the variables from an event, and from the spawned job's events inside it. Returns whether
// there were any.
inline bool erase_variables(v1::JobEvent& event) {
  if (event.submitted().has_spec())
    return extract_variables(*event.mutable_submitted()->mutable_spec()).ByteSizeLong() > 0;
  if (!event.has_spawned()) return false;
  bool had_any = false;
  for (v1::JobEvent& inner : *event.mutable_spawned()->mutable_events())
    had_any |= erase_variables(inner);
  return had_any;
}

}  // namespace rankd
