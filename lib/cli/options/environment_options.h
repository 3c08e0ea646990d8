// Turns every launcher's options for variables and directories into the job's and its programs'.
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
  // Without it, all are.
  std::optional<std::string> only;
  std::string except;
};

// What options have said for the whole job, or for one program.
struct ProgramScope {
  Environment settings;
  std::optional<VariableFilter> filter;
  std::string directory;
  std::string path;
  std::string library_path;
  std::vector<std::string> process_sets;
};

// Turns what the options have said into the variables and folders of `spec`. There is a scope in
// `programs` for each of spec.apps, and spec.expand must be final. Gives the variables that decide
// things for the whole job: the caller's, under the settings that all programs share.
// `chosen` gets NAME=VALUE for each variable that an option has set or named.
Result<Environment> apply_scopes(ProgramScope job, std::vector<ProgramScope> programs,
                                 const Environment& caller, v1::JobSpec& spec,
                                 std::vector<std::string>& chosen);

// Open MPI's --prefix puts that installation's programs and libraries first.
void add_open_mpi_prefix(const std::string& prefix, ProgramScope& job);

}  // namespace rankd
