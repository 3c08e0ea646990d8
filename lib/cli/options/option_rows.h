// The parts of the option table. Each part is defined in the file that has its options' handlers,
// which the comments below name.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "lib/cli/options/command_line.h"
#include "lib/cli/options/environment_options.h"
#include "lib/cli/options/option.h"

namespace rankd {

// What an option's handler may read and change.
struct OptionUse {
  const GivenOption& option;
  Invocation& run;
  // rankrun's own variables.
  const Environment& caller;
  // The variables and folders of the whole job, and of the program that the option stands before.
  ProgramScope& job;
  ProgramScope& program;

  const std::string& value() const { return option.values.at(0); }
  v1::JobSpec& spec() const { return run.spec; }
};

// placement_settings.cc
std::span<const OptionSpec> size_options();
std::span<const OptionSpec> placement_options();
// program_options.cc
std::span<const OptionSpec> program_options();
// environment_options.cc
std::span<const OptionSpec> environment_options();
std::span<const OptionSpec> mpi_library_options();
// sweep_options.cc
std::span<const OptionSpec> sweep_options();
// ending_options.cc
std::span<const OptionSpec> ending_options();
// stream_options.cc
std::span<const OptionSpec> stream_options();
// general_options.cc
std::span<const OptionSpec> seeing_options();
std::span<const OptionSpec> report_options();
std::span<const OptionSpec> launcher_options();
// foreign_options.cc
std::span<const OptionSpec> ignored_options();
std::span<const OptionSpec> refused_options();

}  // namespace rankd
