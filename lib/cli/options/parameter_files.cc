#include "lib/cli/options/parameter_files.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <ranges>

#include "lib/base/os/files.h"
#include "lib/base/os/spawn.h"
#include "lib/model/formats/parameter_file.h"

namespace rankd {
namespace {

// The parameter that lists variables to pass on. Its delimiter's parameter begins the same.
constexpr std::string_view kExportList = "mca_base_env_list";

Result<std::vector<Parameter>> read_parameters(const std::string& path) {
  return parse_parameter_file(RANKD_TRY(TextFile::read(path)));
}

// Inserts the option that is equivalent to the parameter before all others, unless a variable of
// the caller's overrules it.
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

// The real path of the ompi_info on PATH. Empty if there is none.
std::filesystem::path find_ompi_info(const Environment& caller) {
  for (const std::string_view folder : split(caller.get("PATH").value_or(""), ':')) {
    const std::string path = fmt::format("{}/ompi_info", folder);
    std::error_code error;
    if (access(path.c_str(), X_OK) == 0) return std::filesystem::canonical(path, error);
  }
  return {};
}

// `ompi_info --version` begins with a line such as "Open MPI v5.0.8".
Result<uint32_t> ask_for_release(const std::string& ompi_info, const Environment& caller) {
  const Fd null = RANKD_TRY(open_file("/dev/null", O_RDWR));
  FdPair output = RANKD_TRY(make_pipe());
  const Child child = RANKD_TRY(spawn({.paths = {ompi_info},
                                       .argv = {ompi_info, "--version"},
                                       .environment = caller.entries(),
                                       .fds = {null.get(), output.write.get(), null.get()}}));
  output.write = Fd();
  std::string text(256, '\0');
  text.resize(std::max<ssize_t>(read(output.read.get(), text.data(), text.size()), 0));
  output.read = Fd();
  waitpid(child.pid, nullptr, 0);
  const size_t start = std::min(text.find_first_of("0123456789"), text.size());
  return parse_number<uint32_t>(split(std::string_view(text).substr(start), '.')[0]).value_or(0);
}

// Where the Open MPI that the user has loaded keeps its files. Empty if there is none.
std::string find_system_folder(const Environment& caller, std::span<const Segment> segments) {
  if (const auto folder = caller.get("OPAL_SYSCONFDIR")) return std::string(*folder);
  std::string prefix(caller.get("OPAL_PREFIX").value_or(""));
  if (const GivenOption* option = find_given(segments, OptionKey::kPrefix))
    prefix = option->values[0];
  if (prefix.empty()) prefix = find_ompi_info(caller).parent_path().parent_path();
  if (prefix.empty()) return {};
  // Debian's packages, and then Red Hat's.
  if (prefix == "/usr") return "/etc/openmpi";
  return prefix == "/usr/lib64/openmpi" ? "/etc/openmpi-x86_64" : prefix + "/etc";
}

struct ParameterSource {
  std::string path;
  // The prefix that turns a parameter's name into a variable's.
  std::string_view variable_prefix = "OMPI_MCA_";
};

// Lists the parameter files, highest priority first.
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
      if (parameter.kind == Parameter::Kind::kVariable || parameter.name.starts_with(kExportList)) {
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

// Running ompi_info takes longer than a launch, so first tell the release from its daemon: orted in
// 4, prted in 5.
bool has_open_mpi_5(const Environment& caller) {
  const std::filesystem::path ompi_info = find_ompi_info(caller);
  const auto has = [&](const char* daemon) {
    return access((ompi_info.parent_path() / daemon).c_str(), X_OK) == 0;
  };
  if (ompi_info.empty() || has("orted")) return false;
  return has("prted") || ask_for_release(ompi_info, caller).value_or(0) >= 5;
}

}  // namespace rankd
