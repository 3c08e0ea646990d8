#include "client/rankrun/environment_options.h"

#include <fnmatch.h>

#include <algorithm>
#include <optional>

#include "lib/base/text.h"
#include "lib/command/expansion.h"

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
};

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

Result<> apply_option(const GivenOption& option, const Environment& caller, Scope& job,
                      Scope& program) {
  if (option.name == "x") return export_variable(option.values[0], caller, program);
  if (option.name == "mca") return set_variable("OMPI_MCA_", option, job);
  if (option.name == "pmixmca") return set_variable("PMIX_MCA_", option, job);
  if (option.name == "prtemca") return set_variable("PRTE_MCA_", option, job);
  if (option.name == "am")
    job.settings.set("OMPI_MCA_mca_base_param_file_prefix", option.values[0]);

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

void extend_path(const Environment& caller, const Scope& job, Scope& program) {
  std::string path = program.path + job.path;
  if (path.empty()) return;
  const std::string_view rest = program.settings.get("PATH").value_or(
      job.settings.get("PATH").value_or(caller.get("PATH").value_or("")));
  if (rest.empty()) path.pop_back();
  program.settings.set("PATH", path.append(rest));
}

}  // namespace

Result<Environment> apply_environment_options(std::span<const Segment> segments,
                                              const Environment& caller, v1::JobSpec& spec) {
  Scope job;
  std::vector<Scope> programs(segments.size());
  for (size_t index = 0; index < segments.size(); ++index) {
    for (const GivenOption& option : segments[index].options) {
      RANKD_TRY(within(option.spelling, apply_option(option, caller, job, programs[index])));
    }
  }
  RANKD_TRY(apply_env_list(caller, job));
  const std::vector<std::string> job_settings = job.settings.entries();

  // Programs that inherit different variables each carry their own.
  const bool inherit_alike = std::ranges::none_of(
      programs, [](const Scope& program) { return program.filter.has_value(); });
  Environment inherited = inherit_alike ? filtered(caller, job.filter) : Environment();
  inherited.put_all(job_settings);
  for (std::string& entry : inherited.entries()) spec.add_environment(std::move(entry));

  for (int index = 0; Scope & program : programs) {
    extend_path(caller, job, program);
    Environment own;
    if (!inherit_alike) {
      for (const std::string& entry :
           filtered(caller, program.filter ? program.filter : job.filter).entries()) {
        own.put(spec.expand() ? escape_braces(entry) : entry);
      }
    }
    for (const std::string& entry : job_settings) {
      // The job's own variables are never expanded.
      if (!inherit_alike || (spec.expand() && entry.contains("%{"))) own.put(entry);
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
