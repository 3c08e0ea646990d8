#include "client/rankrun/environment_options.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <optional>

#include "lib/base/text.h"
#include "lib/command/expansion.h"
#include "lib/command/inheritance.h"

namespace rankd {
namespace {

// Which of the caller's variables are passed on.
struct Filter {
  // Without it, all are.
  std::optional<std::string> only;
  std::string except;
};

// What options have said for the whole job, or for one program.
struct Scope {
  Environment settings;
  std::optional<Filter> filter;
  std::string directory;
  std::string path;
  std::string library_path;
};

// An option that only sets a variable for the MPI library: to `value`, or else to its own.
struct LibraryOption {
  std::string_view name;
  std::string_view variable;
  std::string_view value;
};

constexpr auto kLibraryOptions = std::to_array<LibraryOption>({
    {"am", "OMPI_MCA_mca_base_param_file_prefix"},
    {"initial-errhandler", "OMPI_MCA_mpi_initial_errhandler"},
    {"stream-buffering", "OMPI_MCA_ess_base_stream_buffering"},
    {"stream-buffering", "OMPI_MCA_ompi_stream_buffering"},
    {"display-comm", "OMPI_MCA_ompi_display_comm", "mpi_init"},
    {"display-comm-finalize", "OMPI_MCA_ompi_display_comm", "mpi_finalize"},
    {"tuning-file", "I_MPI_TUNING_BIN"},
    {"trace", "LD_PRELOAD", "libVT.so"},
    {"trace-imbalance", "LD_PRELOAD", "libVTim.so"},
    {"check_mpi", "LD_PRELOAD", "libVTmc.so"},
    {"ilp64", "LD_PRELOAD", "libmpi_ilp64.so"},
});

// `patterns` has commas between names, which may have wildcards.
bool matches(std::string_view patterns, std::string_view name) {
  return std::ranges::any_of(split(patterns, ','), [&](std::string_view pattern) {
    return fnmatch(std::string(trim(pattern)).c_str(), std::string(name).c_str(), 0) == 0;
  });
}

Environment filtered(Environment variables, const std::optional<Filter>& filter) {
  if (!filter) return variables;
  variables.erase_if([&](std::string_view name) {
    return (filter->only && !matches(*filter->only, name)) || matches(filter->except, name);
  });
  return variables;
}

Result<> set_variable(std::string_view prefix, const GivenOption& option, Scope& scope) {
  const std::string& name = option.values[0];
  if (name.empty() || name.contains('=')) {
    return fail("\"{}\" is not a name; write the name and the value as two words", name);
  }
  scope.settings.set(std::string(prefix) + name, option.values[1]);
  return {};
}

// Takes NAME=VALUE, or the NAME of the caller's variable, which need not be set.
Result<> export_variable(std::string_view text, const Environment& caller, Scope& scope) {
  if (text.empty() || text.starts_with('=')) return fail("\"{}\" has no name", text);
  if (text.contains('=')) {
    scope.settings.put(text);
  } else {
    scope.settings.put_all(filtered(caller, Filter{.only = std::string(text)}).entries());
  }
  return {};
}

// --prepend-env and --append-env, whose name may end in a separator in brackets: "PATH[:]".
Result<> extend_variable(const GivenOption& option, const Environment& caller, Scope& scope) {
  const std::string_view written = option.values[0];
  const std::string_view name = written.substr(0, written.find('['));
  const std::string_view brackets = written.substr(name.size());
  if (name.empty() || name.contains('=') || (!brackets.empty() && brackets.size() != 3))
    return fail("\"{}\" is not NAME or NAME[SEPARATOR]", written);
  std::array<std::string, 2> parts{
      option.values[1],
      std::string(scope.settings.get(name).value_or(caller.get(name).value_or("")))};
  if (!parts[1].empty()) {
    if (option.name == "append-env") std::swap(parts[0], parts[1]);
    parts[0] += (brackets.empty() ? ':' : brackets[1]) + parts[1];
  }
  scope.settings.set(name, parts[0]);
  return {};
}

Result<> apply_option(const GivenOption& option, const Environment& caller, Scope& job,
                      Scope& program) {
  if (option.name == "x") return export_variable(option.values[0], caller, program);
  if (option.name == "mca") return set_variable("OMPI_MCA_", option, job);
  if (option.name == "pmixmca") return set_variable("PMIX_MCA_", option, job);
  if (option.name == "prtemca") return set_variable("PRTE_MCA_", option, job);
  if (option.name == "prepend-env" || option.name == "append-env")
    return extend_variable(option, caller, program);
  if (option.name == "unset-env")
    return apply_option({"genvexcl", option.spelling, option.values}, caller, job, program);
  for (const LibraryOption& row : kLibraryOptions) {
    if (row.name == option.name)
      job.settings.set(row.variable, row.value.empty() ? option.values[0] : row.value);
  }

  // Hydra's options come in pairs, of which the one with a "g" is for the whole job.
  const bool global = option.name.starts_with('g');
  const std::string_view name = option.name.substr(global ? 1 : 0);
  Scope& scope = global ? job : program;
  if (name == "env") return set_variable("", option, scope);
  if (name == "wdir") scope.directory = option.values[0];
  if (name == "path") scope.path += option.values[0] + ":";
  if (name == "envall") scope.filter = Filter();
  if (name == "envnone") scope.filter = Filter{.only = ""};
  if (name == "envlist" || name == "envexcl") {
    Filter filter = scope.filter.value_or(Filter());
    (name == "envexcl" ? filter.except : filter.only.emplace(filter.only.value_or(""))) +=
        "," + option.values[0];
    scope.filter = filter;
  }
  return {};
}

// Open MPI's way to write several -x in one parameter.
Result<> apply_env_list(const Environment& caller, Scope& job) {
  constexpr std::string_view kName = "OMPI_MCA_mca_base_env_list";
  const std::string list(job.settings.get(kName).value_or(caller.get(kName).value_or("")));
  for (const std::string_view entry : split(list, ';')) {
    if (!entry.empty()) RANKD_TRY(within(kName, export_variable(entry, caller, job)));
  }
  return {};
}

// `folders` is empty, or ends in a colon.
void extend_path(std::string_view name, std::string folders, const Environment& caller,
                 const Scope& job, Scope& program) {
  if (folders.empty()) return;
  const std::string_view rest = program.settings.get(name).value_or(
      job.settings.get(name).value_or(caller.get(name).value_or("")));
  if (rest.empty()) folders.pop_back();
  program.settings.set(name, folders.append(rest));
}

// The caller's variables that stay the job's even where programs inherit different ones. Among a
// program's own, they would count as chosen, and be imposed on every host.
Environment shared_inheritance(const Environment& caller, const Scope& job,
                               std::span<const Scope> programs) {
  Environment candidates = caller;
  candidates.erase_if([](std::string_view name) { return !may_give_way(name); });
  Environment shared;
  for (const Scope& program : programs)
    shared.put_all(filtered(candidates, program.filter ? program.filter : job.filter).entries());
  return shared;
}

}  // namespace

Result<Environment> apply_environment_options(std::span<const Segment> segments,
                                              const Environment& caller, StandIn stand_in,
                                              v1::JobSpec& spec) {
  Scope job;
  std::vector<Scope> programs(segments.size());
  for (size_t index = 0; index < segments.size(); ++index) {
    for (const GivenOption& option : segments[index].options) {
      RANKD_TRY(within(option.spelling, apply_option(option, caller, job, programs[index])));
    }
  }
  if (const GivenOption* prefix = find_given(segments, "prefix");
      prefix != nullptr && stand_in == StandIn::kOpenMpi) {
    job.path += prefix->values[0] + "/bin:";
    job.library_path = prefix->values[0] + "/lib:";
    if (access((prefix->values[0] + "/lib64").c_str(), F_OK) == 0)
      job.library_path += prefix->values[0] + "/lib64:";
  }
  RANKD_TRY(apply_env_list(caller, job));
  const std::vector<std::string> job_settings = job.settings.entries();

  // Programs that inherit different variables each carry their own.
  const bool inherit_alike = std::ranges::none_of(
      programs, [](const Scope& program) { return program.filter.has_value(); });
  Environment inherited =
      inherit_alike ? filtered(caller, job.filter) : shared_inheritance(caller, job, programs);
  inherited.put_all(job_settings);
  for (std::string& entry : inherited.entries()) spec.add_environment(std::move(entry));

  for (int index = 0; Scope & program : programs) {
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
      // The job's own variables are never expanded, and some give way on the nodes.
      if (!inherit_alike || (spec.expand() && entry.contains("%{")) ||
          may_give_way(std::string_view(entry).substr(0, entry.find('=')))) {
        own.put(entry);
      }
    }
    own.put_all(program.settings.entries());
    v1::App& app = *spec.mutable_apps(index++);
    for (std::string& entry : own.entries()) app.add_environment(std::move(entry));
    app.set_directory(program.directory.empty() ? job.directory : program.directory);
  }

  Environment shared = programs.front().settings;
  shared.erase_if([&](std::string_view name) {
    return std::ranges::any_of(programs, [&](const Scope& program) {
      return program.settings.get(name) != programs.front().settings.get(name);
    });
  });
  Environment job_wide = caller;
  job_wide.put_all(job_settings);
  job_wide.put_all(shared.entries());
  return job_wide;
}

}  // namespace rankd
