#include "lib/shepherd/wireup/wrappers.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <ranges>
#include <span>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/base/os/spawn.h"

namespace rankd {
namespace {

using Words = std::span<const std::string_view>;

// A script may follow an interpreter and an option, as in `bash -l run.sh`.
constexpr size_t kWordsThatMayBeScripts = 3;
constexpr size_t kSurveyedScriptBytes = 16 << 10;

// The options of `apptainer exec` and `run` whose value may be the next word.
constexpr std::string_view kOptionsWithValue =
    "-B -H -S -W -o --add-caps --app --apply-cgroups --bind --cpus --cpuset-cpus --cpuset-mems "
    "--cwd --dns --drop-caps --env --env-file --fusemount --home --hostname --memory --mount "
    "--network --network-args --no-mount --overlay --pem-path --pwd --scratch --security --workdir";

bool is_one_of(std::string_view word, std::string_view list) {
  return std::ranges::count(split_words(list), word) > 0;
}

std::string_view file_name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_python(std::string_view name) {
  return name.starts_with("python") && name.find_first_not_of("0123456789.", 6) == name.npos;
}

// The first regular file that a shell would try for `name`, or an empty string.
std::string find_file(std::string_view name, std::string_view search_path,
                      const std::filesystem::path& directory) {
  for (const std::string& path : program_paths(std::string(name), search_path)) {
    std::error_code unreadable;
    if (is_regular_file(directory / path, unreadable)) return directory / path;
  }
  return {};
}

// Like find_file(). A sweep's shepherd asks the same for every task, and PATH may be long and lead
// over a network, so the answers are kept.
std::string find_program(std::string_view name, std::string_view search_path,
                         const std::string& directory) {
  constexpr size_t kMostKept = 64;
  static std::map<std::string, std::string> kept;
  if (name.contains('/')) return find_file(name, search_path, directory);
  if (kept.size() > kMostKept) kept.clear();
  const auto [entry, is_new] =
      kept.try_emplace(fmt::format("{1}{0}{2}{0}{3}", '\0', name, search_path, directory));
  if (is_new) entry->second = find_file(name, search_path, directory);
  return entry->second;
}

// The beginning of a script, without its lines of comment. Empty for any other file.
std::string read_script(const std::string& path) {
  const Result<Fd> file = open_file(path, O_RDONLY | O_NONBLOCK);
  if (!file) return {};
  std::string bytes(kSurveyedScriptBytes, '\0');
  bytes.resize(std::max<ssize_t>(0, read(file->get(), bytes.data(), bytes.size())));
  if (!bytes.starts_with("#!") && !path.ends_with(".sh")) return {};
  std::string text;
  for (const std::string_view line : split(bytes, '\n')) {
    if (line.starts_with("#!") || !trim(line).starts_with('#')) text.append(line) += '\n';
  }
  return text;
}

// The command and its scripts, with spaces in place of a shell's punctuation.
std::string gather_text(const RankCommand& command, std::string_view search_path) {
  std::string text;
  for (const std::string& word : command.argv) text.append(word) += ' ';
  for (const std::string& word : command.argv | std::views::take(kWordsThatMayBeScripts)) {
    // Only the program itself is looked for on PATH.
    if (word.starts_with('-')) continue;
    text += read_script(&word == command.argv.data()
                            ? find_program(word, search_path, command.directory)
                            : find_file(word, ".", command.directory));
  }
  std::ranges::replace_if(
      text, [](char letter) { return std::string_view("\"'`;&|()[]\\").contains(letter); }, ' ');
  return text;
}

// Apptainer makes a user namespace for each container, unless it has a setuid starter.
bool is_rootless_installation(const std::string& program) {
  std::error_code unreadable;
  const std::filesystem::path file = std::filesystem::canonical(program, unreadable);
  const std::filesystem::path starters =
      file.parent_path().parent_path() / "libexec" / file.filename() / "bin";
  return geteuid() != 0 && exists(starters / "starter", unreadable) &&
         !exists(starters / "starter-suid", unreadable);
}

// The options between `exec` or `run` and the image, with a cluster such as -eC taken apart.
// `words` follow the runtime's name.
std::vector<std::string> list_runtime_options(Words words) {
  auto word = std::ranges::find_if(words, [](auto each) { return !each.starts_with('-'); });
  std::vector<std::string> options;
  if (word == words.end() || !is_one_of(*word, "exec run")) return options;
  bool is_value = false;
  for (++word; word != words.end() && (is_value || word->starts_with('-')); ++word) {
    if (std::exchange(is_value, false)) continue;
    if (word->starts_with("--")) {
      options.emplace_back(*word);
      is_value = is_one_of(*word, kOptionsWithValue);
      continue;
    }
    for (size_t at = 1; at < word->size(); ++at) {
      if (!is_one_of(options.emplace_back(std::string{'-', (*word)[at]}), kOptionsWithValue))
        continue;
      is_value = at + 1 == word->size();
      break;
    }
  }
  return options;
}

void note_runtime_options(Words words, const std::string& program, Wrappers& wrappers) {
  const std::vector<std::string> options = list_runtime_options(words);
  const auto has = [&](std::string_view names) {
    return std::ranges::any_of(options, [&](const auto& each) { return is_one_of(each, names); });
  };
  const bool contains_all = has("-C --containall --compat");
  wrappers.clears_environment |= contains_all || has("-e --cleanenv");
  const bool contains = contains_all || has("-c --contain");
  wrappers.hides_scratch |= contains;
  // With this option, the ranks of a host share one container.
  if (has("--sharens")) return;
  wrappers.separates_shared_memory |= contains;
  // Apptainer 1.4 gives --containall a pid namespace in spite of --no-pid.
  wrappers.separates_pids |= contains_all || has("-p --pid");
  wrappers.separates_processes |= wrappers.separates_pids || has("-u --userns -f --fakeroot") ||
                                  is_rootless_installation(program);
}

}  // namespace

Wrappers find_wrappers(const RankCommand& command, const Environment& variables) {
  const std::string_view search_path = variables.get("PATH").value_or("");
  const std::string text = gather_text(command, search_path);
  const std::vector<std::string_view> words = split_words(text);
  const auto find = [&](std::string_view name) {
    return find_program(name, search_path, command.directory);
  };

  Wrappers wrappers;
  for (size_t at = 0; at < words.size(); ++at) {
    const std::string_view name = file_name_of(words[at]);
    wrappers.may_close_descriptors |=
        is_python(name) || name == "podman" || name == "podman-hpc" || name == "docker";
    wrappers.may_run_apptainer |= name.ends_with(".sif");
    if (name != "apptainer" && name != "singularity") continue;
    wrappers.starts_with_runtime |= at == 0;
    wrappers.may_run_apptainer = true;
    wrappers.may_run_singularity |= name == "singularity";
    note_runtime_options(Words(words).subspan(at + 1), find(words[at]), wrappers);
  }
  // A script that names the descriptor uses it, or passes it on.
  if (text.contains("PMI_FD")) wrappers.may_close_descriptors = false;
  if (!wrappers.may_run_apptainer) {
    // Apptainer installs itself under both names.
    const bool has_apptainer = !find("apptainer").empty();
    wrappers.may_run_singularity = !has_apptainer && !find("singularity").empty();
    wrappers.may_run_apptainer = has_apptainer || wrappers.may_run_singularity;
  }
  return wrappers;
}

const Wrappers& WrapperSurvey::of(const RankCommand& command) {
  const auto [entry, is_new] = by_command_.try_emplace(command.argv);
  if (is_new) entry->second = find_wrappers(command, variables_);
  return entry->second;
}

}  // namespace rankd
