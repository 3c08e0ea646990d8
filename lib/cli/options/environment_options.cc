#include "lib/cli/options/environment_options.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <optional>

#include "lib/base/core/text.h"
#include "lib/cli/options/option_rows.h"
#include "lib/model/command/expansion.h"
#include "lib/model/command/inheritance.h"

namespace rankd {
namespace {

// `patterns` has commas between names, which may have wildcards.
bool matches(std::string_view patterns, std::string_view name) {
  return std::ranges::any_of(split(patterns, ','), [&](std::string_view pattern) {
    return fnmatch(std::string(trim(pattern)).c_str(), std::string(name).c_str(), 0) == 0;
  });
}

Environment filtered(Environment variables, const std::optional<VariableFilter>& filter) {
  if (!filter) return variables;
  variables.erase_if([&](std::string_view name) {
    return (filter->only && !matches(*filter->only, name)) || matches(filter->except, name);
  });
  return variables;
}

Result<> set_variable(std::string_view prefix, const GivenOption& option, ProgramScope& scope) {
  const std::string& name = option.values[0];
  if (name.empty() || name.contains('=')) {
    return fail("\"{}\" is not a name; write the name and the value as two words", name);
  }
  scope.settings.set(std::string(prefix) + name, option.values[1]);
  return {};
}

// Takes NAME=VALUE, or the NAME of the caller's variable, which need not be set.
Result<> export_variable(std::string_view text, const Environment& caller, ProgramScope& scope) {
  if (text.empty() || text.starts_with('=')) return fail("\"{}\" has no name", text);
  if (text.contains('=')) {
    scope.settings.put(text);
  } else {
    scope.settings.put_all(filtered(caller, VariableFilter{.only = std::string(text)}).entries());
  }
  return {};
}

enum class End { kFront, kBack };

// --prepend-env and --append-env, whose name may end in a separator in brackets: "PATH[:]".
Result<> extend_variable(End end, OptionUse& use) {
  const GivenOption& option = use.option;
  ProgramScope& scope = use.program;
  const std::string_view written = option.values[0];
  const std::string_view name = written.substr(0, written.find('['));
  const std::string_view brackets = written.substr(name.size());
  if (name.empty() || name.contains('=') || (!brackets.empty() && brackets.size() != 3))
    return fail("\"{}\" is not NAME or NAME[SEPARATOR]", written);
  std::array<std::string, 2> parts{
      option.values[1],
      std::string(scope.settings.get(name).value_or(use.caller.get(name).value_or("")))};
  if (!parts[1].empty()) {
    if (end == End::kBack) std::swap(parts[0], parts[1]);
    parts[0] += (brackets.empty() ? ':' : brackets[1]) + parts[1];
  }
  scope.settings.set(name, parts[0]);
  return {};
}

void pass_only(const std::string& names, ProgramScope& scope) {
  if (!scope.filter) scope.filter.emplace();
  scope.filter->only = scope.filter->only.value_or("") + "," + names;
}

void pass_all_but(const std::string& names, ProgramScope& scope) {
  if (!scope.filter) scope.filter.emplace();
  scope.filter->except += "," + names;
}

// Open MPI's way to write several -x in one parameter.
Result<> apply_env_list(const Environment& caller, ProgramScope& job) {
  constexpr std::string_view kName = "OMPI_MCA_mca_base_env_list";
  const auto value_of = [&](std::string_view name) {
    return std::string(job.settings.get(name).value_or(caller.get(name).value_or("")));
  };
  const std::string list = value_of(kName);
  const std::string delimiter = value_of("OMPI_MCA_mca_base_env_list_delimiter") + ";";
  for (const std::string_view entry : split(list, delimiter.front())) {
    if (!entry.empty()) RANKD_TRY(within(kName, export_variable(entry, caller, job)));
  }
  return {};
}

// `folders` is empty, or ends in a colon.
void extend_path(std::string_view name, std::string folders, const Environment& caller,
                 const ProgramScope& job, ProgramScope& program) {
  if (folders.empty()) return;
  const std::string_view rest = program.settings.get(name).value_or(
      job.settings.get(name).value_or(caller.get(name).value_or("")));
  if (rest.empty()) folders.pop_back();
  program.settings.set(name, folders.append(rest));
}

// The caller's variables that stay job-wide even when programs inherit different ones. As a
// program's own variables they would count as the user's choice, and override each host's values.
Environment shared_inheritance(const Environment& caller, const ProgramScope& job,
                               std::span<const ProgramScope> programs) {
  Environment candidates = caller;
  candidates.erase_if([](std::string_view name) { return !may_give_way(name); });
  Environment shared;
  for (const ProgramScope& program : programs)
    shared.put_all(filtered(candidates, program.filter ? program.filter : job.filter).entries());
  return shared;
}

}  // namespace

void add_open_mpi_prefix(const std::string& prefix, ProgramScope& job) {
  job.path += prefix + "/bin:";
  job.library_path += prefix + "/lib:";
  if (access((prefix + "/lib64").c_str(), F_OK) == 0) job.library_path += prefix + "/lib64:";
}

Result<Environment> apply_scopes(ProgramScope job, std::vector<ProgramScope> programs,
                                 const Environment& caller, v1::JobSpec& spec,
                                 std::vector<std::string>& chosen) {
  RANKD_TRY(apply_env_list(caller, job));
  const std::vector<std::string> job_settings = job.settings.entries();
  chosen = job_settings;

  // Programs that inherit different variables each carry their own.
  const bool inherit_alike = std::ranges::none_of(
      programs, [](const ProgramScope& program) { return program.filter.has_value(); });
  Environment inherited =
      inherit_alike ? filtered(caller, job.filter) : shared_inheritance(caller, job, programs);
  inherited.put_all(job_settings);
  for (std::string& entry : inherited.entries()) spec.add_environment(std::move(entry));

  for (int index = 0; ProgramScope & program : programs) {
    extend_path("PATH", program.path + job.path, caller, job, program);
    extend_path("LD_LIBRARY_PATH", job.library_path, caller, job, program);
    Environment own;
    if (!inherit_alike) {
      for (const std::string& entry :
           filtered(caller, program.filter ? program.filter : job.filter).entries()) {
        own.put(spec.expand() ? escape_braces(entry) : entry);
      }
      own.erase_if(may_give_way);
    }
    for (const std::string& entry : job_settings) {
      // A setting must become the program's own if it needs expanding, which job-wide variables
      // never get, or if a node could override it.
      if (!inherit_alike || ((spec.expand() || spec.has_task()) && entry.contains("%{")) ||
          may_give_way(std::string_view(entry).substr(0, entry.find('=')))) {
        own.put(entry);
      }
    }
    own.put_all(program.settings.entries());
    std::ranges::copy(program.settings.entries(), std::back_inserter(chosen));
    v1::App& app = *spec.mutable_apps(index++);
    for (std::string& entry : own.entries()) app.add_environment(std::move(entry));
    app.set_directory(program.directory.empty() ? job.directory : program.directory);
    for (const std::string& name : program.process_sets) app.add_process_sets(name);
  }

  Environment shared = programs.front().settings;
  shared.erase_if([&](std::string_view name) {
    return std::ranges::any_of(programs, [&](const ProgramScope& program) {
      return program.settings.get(name) != programs.front().settings.get(name);
    });
  });
  Environment job_wide = caller;
  job_wide.put_all(job_settings);
  job_wide.put_all(shared.entries());
  return job_wide;
}

std::span<const OptionSpec> environment_options() {
  using enum OptionKey;
  static constexpr OptionSpec kRows[] = {
      {"-x",
       "NAME[=VALUE]",
       "Set or pass on a variable for this program; NAME may end in *",
       [](OptionUse& use) { return export_variable(use.value(), use.caller, use.program); },
       {.per_program = true, .summary = "Set a variable for the ranks"}},
      {"-env",
       "NAME VALUE",
       "Set a variable for this program; NAME=VALUE works too",
       [](OptionUse& use) { return set_variable("", use.option, use.program); },
       {.per_program = true, .takes_assignment = true}},
      {"-genv",
       "NAME VALUE",
       "Set a variable for every program; NAME=VALUE works too",
       {kJobVariable, [](OptionUse& use) { return set_variable("", use.option, use.job); }},
       {.takes_assignment = true}},
      {"-genvall -genvuser", "", "Pass on all of the caller's variables, which is the default",
       [](OptionUse& use) { use.job.filter = VariableFilter(); }},
      {"-genvnone", "", "Pass on none of the caller's variables",
       [](OptionUse& use) { use.job.filter = VariableFilter{.only = ""}; }},
      {"-genvlist", "NAMES", "Pass on only these of the caller's variables",
       [](OptionUse& use) { pass_only(use.value(), use.job); }},
      {"-genvexcl", "NAMES", "Pass on all but these of the caller's variables",
       [](OptionUse& use) { pass_all_but(use.value(), use.job); }},
      {"--unset-env", "NAME", "The same as -genvexcl NAME",
       [](OptionUse& use) { pass_all_but(use.value(), use.job); }},
      {"--prepend-env", "NAME[SEP] VALUE",
       "Put VALUE at the front of this program's variable, joined by SEP or a colon",
       [](OptionUse& use) { return extend_variable(End::kFront, use); }},
      {"--append-env", "NAME[SEP] VALUE", "The same at its end",
       [](OptionUse& use) { return extend_variable(End::kBack, use); }},
      {"-envall -envuser",
       "",
       "-genvall for this program",
       [](OptionUse& use) { use.program.filter = VariableFilter(); },
       {.per_program = true}},
      {"-envnone",
       "",
       "-genvnone for this program",
       [](OptionUse& use) { use.program.filter = VariableFilter{.only = ""}; },
       {.per_program = true}},
      {"-envlist",
       "NAMES",
       "-genvlist for this program",
       [](OptionUse& use) { pass_only(use.value(), use.program); },
       {.per_program = true}},
      {"-envexcl",
       "NAMES",
       "-genvexcl for this program",
       [](OptionUse& use) { pass_all_but(use.value(), use.program); },
       {.per_program = true}},
      {"-wdir -wd",
       "DIR",
       "Run this program in DIR",
       [](OptionUse& use) { use.program.directory = use.value(); },
       {.per_program = true}},
      {"-gwdir", "DIR", "Run every program without a -wdir in DIR",
       [](OptionUse& use) { use.job.directory = use.value(); }},
      {"--path",
       "DIRS",
       "Put DIRS at the front of this program's PATH",
       [](OptionUse& use) { use.program.path += use.value() + ":"; },
       {.per_program = true}},
      {"--prefix", "DIR",
       "Put that Open MPI's folders at the front of PATH and LD_LIBRARY_PATH, and look there for "
       "rankd on other hosts",
       kPrefix},
      {"--app-pmix-prefix", "DIR", "Put DIR/lib at the front of LD_LIBRARY_PATH",
       [](OptionUse& use) { use.job.library_path += use.value() + "/lib:"; }},
      {"-gpath", "DIRS", "Put DIRS at the front of every program's PATH",
       [](OptionUse& use) { use.job.path += use.value() + ":"; }},
  };
  return kRows;
}

std::span<const OptionSpec> mpi_library_options() {
  using enum OptionKey;
  static constexpr OptionSpec kRows[] = {
      {"--mca --gmca --omca --gomca",
       "NAME VALUE",
       "Set OMPI_MCA_NAME for every rank",
       {kMca, [](OptionUse& use) { return set_variable("OMPI_MCA_", use.option, use.job); }}},
      {"--pmixmca --gpmixmca", "NAME VALUE", "Set PMIX_MCA_NAME for every rank",
       [](OptionUse& use) { return set_variable("PMIX_MCA_", use.option, use.job); }},
      {"--prtemca", "NAME VALUE", "Set PRTE_MCA_NAME for every rank",
       [](OptionUse& use) { return set_variable("PRTE_MCA_", use.option, use.job); }},
      {"-am --amca",
       "FILE",
       "Have Open MPI read its parameters from FILE",
       {kParameterFiles,
        [](OptionUse& use) {
          use.job.settings.set("OMPI_MCA_mca_base_param_file_prefix", use.value());
        }}},
      {"--tune", "FILES", "Read Open MPI's parameters and -x options from FILES", kTuneFiles},
      {"--initial-errhandler", "NAME", "Open MPI's first error handler",
       [](OptionUse& use) {
         use.job.settings.set("OMPI_MCA_mpi_initial_errhandler", use.value());
       }},
      {"--stream-buffering", "0|1|2", "Have Open MPI buffer stdout not at all, by lines or fully",
       [](OptionUse& use) {
         use.job.settings.set("OMPI_MCA_ess_base_stream_buffering", use.value());
         use.job.settings.set("OMPI_MCA_ompi_stream_buffering", use.value());
       }},
      {"--display-comm", "", "Have Open MPI show its transports in MPI_Init",
       [](OptionUse& use) { use.job.settings.set("OMPI_MCA_ompi_display_comm", "mpi_init"); }},
      {"--display-comm-finalize", "", "The same in MPI_Finalize",
       [](OptionUse& use) { use.job.settings.set("OMPI_MCA_ompi_display_comm", "mpi_finalize"); }},
      {"--pmi-port", "", "Serve PMI on a port, for a wrapper that closes inherited descriptors",
       [](OptionUse& use) { use.job.settings.set("RANKD_PMI_PORT", "1"); }},
      {"-trace", "", "Preload Intel's trace collector",
       [](OptionUse& use) { use.job.settings.set("LD_PRELOAD", "libVT.so"); }},
      {"-trace-imbalance", "", "Preload its collector of load imbalance",
       [](OptionUse& use) { use.job.settings.set("LD_PRELOAD", "libVTim.so"); }},
      {"-check_mpi", "", "Preload its correctness checker",
       [](OptionUse& use) { use.job.settings.set("LD_PRELOAD", "libVTmc.so"); }},
      {"-ilp64", "", "Preload Intel MPI's interface for 64-bit integers",
       [](OptionUse& use) { use.job.settings.set("LD_PRELOAD", "libmpi_ilp64.so"); }},
      {"-tuning-file", "FILE", "Intel MPI's tuning file; also -tune in the intel profile",
       [](OptionUse& use) { use.job.settings.set("I_MPI_TUNING_BIN", use.value()); }},
  };
  return kRows;
}

}  // namespace rankd
