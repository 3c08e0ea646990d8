#include "lib/session/sweep/program_sums.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "lib/base/core/checksum.h"
#include "lib/base/core/text.h"
#include "lib/base/os/environment.h"
#include "lib/base/os/spawn.h"
#include "lib/session/sweep/folder_patterns.h"
#include "lib/session/sweep/journal_lines.h"
#include "lib/session/sweep/task_placeholders.h"

namespace rankd {
namespace {

constexpr std::string_view kPositionVariable = "RANKD_TASK";
constexpr std::string_view kShellNames = "sh bash dash zsh ksh csh tcsh fish";
constexpr std::string_view kInterpreterNames =
    "python pypy perl ruby node julia R Rscript lua php tclsh octave java gnuplot "
    "ipython nodejs deno bun awk gawk mawk guile racket groovy scala pwsh";
// These run the command that follows their own arguments.
constexpr std::string_view kRunnerNames =
    "env exec nice ionice nohup time timeout stdbuf setsid taskset numactl chrt flock xargs "
    "valgrind strace perf mpirun mpiexec srun rankrun uv apptainer singularity then do else if";

// A name's version, as in python3.11, does not count.
bool is_one_of(std::string_view names, std::string_view word) {
  const std::string_view name = split(word, '/').back();
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789.") + 1);
  return std::ranges::count(split_words(names), stem) > 0;
}

bool is_interpreter(std::string_view word) {
  return is_one_of(kShellNames, word) || is_one_of(kInterpreterNames, word);
}

std::string path_from(const std::string& directory, const std::string& word) {
  return std::filesystem::path(directory) / word;
}

}  // namespace

ContentSum sum_content(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return {};
  Checksum sum;
  bool uses_task_number = false;
  std::string block(64 << 10, '\0');
  // The end of the last block, and this one.
  std::string window;
  while (file.read(block.data(), std::ssize(block)) || file.gcount() > 0) {
    const std::string_view data(block.data(), file.gcount());
    sum.add(data);
    window.erase(0, window.size() - std::min(window.size(), kPositionVariable.size())).append(data);
    uses_task_number |= window.contains(kPositionVariable);
  }
  return {in_hex(sum.bytes()), uses_task_number};
}

bool uses_task_number(std::string_view text, const Items& items) {
  return text.contains(items.number_placeholder()) || text.contains(kPositionVariable);
}

ProgramSums::ProgramSums(const v1::JobSpec& spec, const Items& items, const TaskFolders* folders)
    : spec_(spec), items_(items), folders_(folders) {
  Environment job;
  job.put_all(spec.environment());
  for (const v1::App& app : spec.apps()) {
    Environment own;
    own.put_all(app.environment());
    search_paths_.emplace_back(own.get("PATH").value_or(job.get("PATH").value_or("")));
  }
  v1::JobSpec copy = spec;
  for (const std::string* text : texts_with_placeholders(copy))
    command_uses_task_number_ |= uses_task_number(*text, items);
  command_uses_task_number_ |= folders != nullptr && folders->depend_on_task_number();
  find(nullptr);
  depends_on_task_ = folders != nullptr || std::ranges::any_of(statuses_, [](const auto& look) {
                       return look.first.contains("%{");
                     });
}

void ProgramSums::look_again() {
  statuses_.clear();
  common_.reset();
}

ProgramSums::Program ProgramSums::of(uint32_t task) {
  if (depends_on_task_) {
    const TaskValues values = items_.values_of(task);
    return find(&values);
  }
  if (!common_) common_ = find(nullptr);
  return *common_;
}

ProgramSums::Program ProgramSums::find(const TaskValues* values) {
  const auto expanded = [&](const std::string& text) {
    return values != nullptr ? values->fill(text) : text;
  };
  const std::string folder =
      folders_ != nullptr ? resolve_links(expanded(folders_->pattern())).native() : "";
  std::vector<std::string> files;
  const auto add = [&](const auto& texts, int app) {
    std::vector<std::string> words;
    std::ranges::transform(texts, std::back_inserter(words), expanded);
    const std::string directory =
        folder.empty() ? path_from(spec_.directory(), expanded(spec_.apps(app).directory()))
                       : folder;
    find_programs(words, {directory, search_paths_[app], folder}, files);
  };
  for (int app = 0; app < spec_.apps_size(); ++app) add(spec_.apps(app).argv(), app);
  for (const v1::RankOverride& change : spec_.overrides()) {
    add(change.argv(), 0);
    add(change.wrapper(), 0);
  }
  std::string sums;
  bool uses_task_number = command_uses_task_number_;
  for (const std::string& file : files) {
    const auto [content, is_new] = contents_.try_emplace(status_of(file)->version);
    if (is_new) content->second = sum_content(file);
    sums += content->second.sum;
    uses_task_number |= content->second.uses_task_number;
  }
  return {{sum_in_hex(sums), uses_task_number}, std::move(files)};
}

// Empty unless it is a regular file.
const std::optional<ProgramSums::FileStatus>& ProgramSums::status_of(const std::string& path) {
  const auto [entry, is_new] = statuses_.try_emplace(path);
  if (struct stat file{}; is_new && stat(path.c_str(), &file) == 0 && S_ISREG(file.st_mode)) {
    entry->second = {
        {file.st_dev, file.st_ino, file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec},
        (file.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0};
  }
  return entry->second;
}

std::string ProgramSums::locate(const std::string& word, const Place& place) {
  if (folders_ == nullptr || word.starts_with('/')) return path_from(place.directory, word);
  // The task's folder need not exist.
  const std::filesystem::path path =
      (std::filesystem::path(place.directory) / word).lexically_normal();
  if (!is_within(path, place.task_folder)) return path;
  if (folders_->files() == nullptr) return {};
  const std::string source = folders_->files()->root() / path.lexically_relative(place.task_folder);
  return status_of(source) ? source : source + ".in";
}

std::string ProgramSums::find_executable(const std::string& word, const Place& place) {
  for (const std::string& candidate : program_paths(word, place.search_path)) {
    std::vector paths{locate(candidate, place)};
    // A program that the task's folder lacks is the one in rankrun's directory.
    if (folders_ != nullptr) paths.push_back(path_from(spec_.directory(), candidate));
    for (const std::string& path : paths) {
      if (status_of(path).value_or(FileStatus()).is_executable) return path;
    }
  }
  return {};
}

void ProgramSums::find_programs(Words words, const Place& place, std::vector<std::string>& files) {
  for (bool follows_runner = false; !words.empty(); words = words.subspan(1)) {
    const std::string& word = words.front();
    if (is_interpreter(word)) {
      find_script(words, place, files);
      return;
    }
    if (word.starts_with('-') || (word.contains('=') && word.find('=') < word.find('/'))) continue;
    if (is_one_of(kRunnerNames, word)) {
      follows_runner = true;
    } else if (std::string path = find_executable(word, place); !path.empty()) {
      files.push_back(std::move(path));
      return;
    } else if (!follows_runner) {
      return;
    }
  }
}

// `words` begins with the interpreter.
void ProgramSums::find_script(Words words, const Place& place, std::vector<std::string>& files) {
  const bool is_shell = is_one_of(kShellNames, words.front());
  const auto add_if_file = [&](const std::string& name) {
    const std::string path = locate(name, place);
    if (status_of(path)) files.push_back(path);
    return status_of(path) || status_of(path_from(place.directory, name));
  };
  for (size_t at = 1; at < words.size(); ++at) {
    const std::string& before = words[at - 1];
    if (is_shell && before.starts_with('-') && !before.starts_with("--") && before.contains('c')) {
      find_in_shell_text(words[at], place, files);
      return;
    }
    if (before == "-m") {
      // As in `python -m mpi4py script.py`, a module that is not the user's may run a script.
      std::string module = words[at];
      std::ranges::replace(module, '.', '/');
      if (add_if_file(module + ".py") || add_if_file(module + "/__main__.py")) return;
      if (module != "mpi4py" && !module.starts_with("torch/distributed")) return;
    } else if (const bool is_code = !is_shell && (before == "-c" || before == "-e");
               is_code || add_if_file(words[at])) {
      return;
    }
  }
}

// Finds the programs in a shell command. It is only an approximation, which splits the text at the
// operators and drops the quotes.
void ProgramSums::find_in_shell_text(std::string text, Place place,
                                     std::vector<std::string>& files) {
  std::erase_if(text, [](char letter) { return letter == '"' || letter == '\''; });
  std::ranges::replace_if(
      text, [](char letter) { return std::string_view("&|()`\n").contains(letter); }, ';');
  for (const std::string_view command : split(text, ';')) {
    const std::vector<std::string_view> views =
        split_words(command.substr(0, command.find_first_of("<>")));
    const std::vector<std::string> words(views.begin(), views.end());
    if (words.size() == 2 && words[0] == "cd") {
      place.directory = path_from(place.directory, words[1]);
    } else {
      find_programs(words, place, files);
    }
  }
}

}  // namespace rankd
