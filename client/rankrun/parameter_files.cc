#include "client/rankrun/parameter_files.h"

#include <unistd.h>

#include <filesystem>
#include <ranges>

#include "lib/formats/parameter_file.h"
#include "lib/os/spawn.h"

namespace rankd {
namespace {

constexpr std::string_view kExportList = "mca_base_env_list";

Result<std::vector<Parameter>> read_parameters(const std::string& path) {
  return parse_parameter_file(RANKD_TRY(TextFile::read(path)));
}

// Puts the option that means the same before all others, unless the caller's variable overrules it.
void add_as_option(const Parameter& parameter, const Environment& caller, Segment& first) {
  const bool is_mca = parameter.kind == Parameter::Kind::kMca;
  if (is_mca && caller.get("OMPI_MCA_" + parameter.name)) return;
  const std::optional<std::string_view> value =
      parameter.value ? *parameter.value : caller.get(parameter.name);
  if (!value) return;
  first.options.insert(first.options.begin(),
                       {&option_with(is_mca ? OptionKey::kMca : OptionKey::kJobVariable),
                        parameter.place,
                        {parameter.name, std::string(*value)}});
}

// Where the Open MPI that the user has loaded keeps its files. Empty if there is none.
std::string find_system_folder(const Environment& caller, std::span<const Segment> segments) {
  if (const auto folder = caller.get("OPAL_SYSCONFDIR")) return std::string(*folder);
  std::string prefix(caller.get("OPAL_PREFIX").value_or(""));
  if (const GivenOption* option = find_given(segments, OptionKey::kPrefix))
    prefix = option->values[0];
  for (const std::string& path : program_paths("ompi_info", caller.get("PATH").value_or(""))) {
    if (!prefix.empty() || access(path.c_str(), X_OK) != 0) continue;
    std::error_code error;
    prefix = std::filesystem::canonical(path, error).parent_path().parent_path();
  }
  if (prefix.empty()) return {};
  // Debian's packages, and then Red Hat's.
  if (prefix == "/usr") return "/etc/openmpi";
  return prefix == "/usr/lib64/openmpi" ? "/etc/openmpi-x86_64" : prefix + "/etc";
}

struct ParameterSource {
  std::string path;
  // What makes a parameter's name a variable's.
  std::string_view variable_prefix = "OMPI_MCA_";
};

// The strongest first.
std::vector<ParameterSource> list_sources(const Environment& caller,
                                          std::span<const Segment> segments) {
  std::vector<ParameterSource> sources;
  const auto add_list = [&](std::string_view list) {
    for (const std::string_view some : split(list, ','))
      for (const std::string_view path : split(some, ':')) sources.push_back({std::string(path)});
  };
  const std::string system = find_system_folder(caller, segments);
  if (!system.empty()) sources.push_back({system + "/openmpi-mca-params-override.conf"});
  if (const GivenOption* files = find_given(segments, OptionKey::kParameterFiles))
    add_list(files->values[0]);
  if (const auto list =
          LaunchVariables{caller}.find("OMPI_MCA_mca_base_param_files OMPI_MCA_mca_param_files")) {
    add_list(list->value);
    return sources;
  }
  if (const auto home = caller.get("HOME")) {
    sources.push_back({std::string(*home) + "/.openmpi/mca-params.conf"});
    sources.push_back({std::string(*home) + "/.prte/mca-params.conf", "PRTE_MCA_"});
  }
  if (!system.empty()) {
    sources.push_back({system + "/openmpi-mca-params.conf"});
    sources.push_back({system + "/prte-mca-params.conf", "PRTE_MCA_"});
  }
  return sources;
}

}  // namespace

Result<> expand_tune_files(const Environment& caller, std::vector<Segment>& segments) {
  std::vector<std::string> paths;
  for (const Segment& segment : segments) {
    for (const GivenOption& option : segment.options) {
      if (option.key() != OptionKey::kTuneFiles) continue;
      for (const std::string_view path : split(option.values[0], ',')) paths.emplace_back(path);
    }
  }
  // Each option goes to the front, so the first file wins, and in a file the last line.
  for (const std::string& path : paths) {
    const std::vector<Parameter> parameters = RANKD_TRY(within("--tune", read_parameters(path)));
    for (const Parameter& parameter : parameters | std::views::reverse)
      add_as_option(parameter, caller, segments.front());
  }
  return {};
}

Result<LaunchVariables> read_parameter_files(const Environment& caller,
                                             std::vector<Segment>& segments) {
  LaunchVariables variables;
  for (const auto& [path, variable_prefix] : list_sources(caller, segments)) {
    if (access(path.c_str(), R_OK) != 0) continue;
    const std::vector<Parameter> parameters = RANKD_TRY(read_parameters(path));
    for (const Parameter& parameter : parameters | std::views::reverse) {
      if (parameter.kind == Parameter::Kind::kVariable || parameter.name == kExportList) {
        add_as_option(parameter, caller, segments.front());
        continue;
      }
      variables.from_files.emplace_back(
          std::string(variable_prefix) + parameter.name,
          Setting{fmt::format("{}: {}", parameter.place, parameter.name), *parameter.value, true});
    }
  }
  return variables;
}

}  // namespace rankd
