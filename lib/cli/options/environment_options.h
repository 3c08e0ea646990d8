// Turns every launcher's options for variables and directories into those of the job and its
// programs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/base/core/result.h"
#include "lib/base/os/environment.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

// Which of the caller's variables are passed on.
struct VariableFilter {
  // Patterns of the names to pass on. If unset, all variables are passed on.
  std::optional<std::string> only;
  std::string except;
};

// The variables and folders that options have set for the whole job, or for one program.
struct ProgramScope {
  Environment settings;
  std::optional<VariableFilter> filter;
  std::string directory;
  std::string path;
  std::string library_path;
  std::vector<std::string> process_sets;
};

// Writes the scopes' variables and folders into `spec`. `programs` has a scope for each of
// spec.apps, and spec.expand must be final. Returns the job-wide variables: the caller's, overlaid
// with the settings that all programs have in common. `chosen` receives NAME=VALUE for each
// variable that an option has set or named.
Result<Environment> apply_scopes(ProgramScope job, std::vector<ProgramScope> programs,
                                 const Environment& caller, v1::JobSpec& spec,
                                 std::vector<std::string>& chosen);

// Applies Open MPI's --prefix, which puts that installation's programs and libraries first in the
// search paths.
void add_open_mpi_prefix(const std::string& prefix, ProgramScope& job);

}  // namespace rankd
