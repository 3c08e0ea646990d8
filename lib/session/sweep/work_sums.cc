#include "lib/session/sweep/work_sums.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "lib/base/core/checksum.h"
#include "lib/session/sweep/journal_lines.h"
#include "lib/session/sweep/program_sums.h"

namespace rankd {
namespace {

// A name that ends in a colon is followed by that of a variable or a file.
constexpr auto kWorkParts = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"command", "the command"},
    {"wrappers", "the wrappers"},
    {"directory", "the working directory"},
    {"sizes", "the number of ranks, or of their cores or GPUs"},
    {"output", "the output folder"},
    {"task-dir", "--task-dir"},
    {"template:", "the template's "},
    {"preset", "--env-preset"},
    {"variable:", "the variable "},
    {"file:", "the preloaded "},
});

class WorkParts {
 public:
  // Each call adds one list of values to a part.
  template <typename... Values>
  void add(const std::string& part, const Values&... values) {
    Checksum& sum = sums_[as_field(part)];
    (sum.add(fmt::to_string(values) + '\0'), ...);
    sum.add("\n");
  }

  void add_words(const std::string& part, std::string_view owner, const auto& words) {
    add(part, owner, words.size());
    for (const std::string& word : words) add(part, word);
  }

  void add_variable(std::string_view entry, std::string_view ranks) {
    add(fmt::format("variable:{}", entry.substr(0, entry.find('='))), entry, ranks);
  }

  WorkSums finish() const {
    WorkSums sums;
    for (const auto& [part, sum] : sums_) sums[part] = in_hex(sum.bytes());
    return sums;
  }

 private:
  std::map<std::string, Checksum> sums_;
};

void add_sizes(const v1::Placement& job, const v1::AppPlacement& app, WorkParts& parts) {
  const v1::Layout& layout = app.has_layout() ? app.layout() : job.layout();
  const v1::Mapping& mapping = layout.mapping();
  parts.add("sizes", app.size(), mapping.ranks_per_node(), mapping.ranks_per_object(),
            mapping.ranks_per_object() == 0 ? 0 : static_cast<int>(mapping.level()),
            layout.cpus_per_rank(), layout.gpus_per_rank());
  if (layout.ranks_per_gpu() != 0) parts.add("sizes", layout.ranks_per_gpu());
  // Without a size, the host lists decide the number of ranks.
  if (app.size() == 0) {
    parts.add("sizes", app.hosts_size(), job.hosts_size(),
              job.hosts().empty() ? job.grant_size() : 0, job.ranks_size(),
              mapping.sequence_size());
  }
}

void add_preloaded(const SweepWork& work, WorkParts& parts) {
  const auto in_full = [&](const std::string& path) {
    return (std::filesystem::path(work.spec.directory()) / path / "").lexically_normal().native();
  };
  std::vector<std::string> own;
  for (const std::string& path : work.own_paths) {
    if (in_full(path) != in_full("")) own.push_back(in_full(path));
  }
  for (const ListedFile& file : work.preloaded.files) {
    const auto holds_it = [path = in_full(file.source)](const std::string& folder) {
      return path.starts_with(folder);
    };
    if (!file.is_regular() || std::ranges::any_of(own, holds_it)) continue;
    parts.add("file:" + file.name.substr(0, file.name.find('/')), file.name,
              sum_content(file.source).sum);
  }
}

void add_task_folders(const TaskFolders& folders, WorkParts& parts) {
  parts.add("task-dir",
            (std::filesystem::path(folders.pattern()) / "").lexically_normal().native());
  if (folders.files() == nullptr) return;
  for (const auto& [name, sum] : folders.files()->sums())
    parts.add("template:" + name.substr(0, name.find('/')), name, sum);
}

}  // namespace

WorkSums sum_work(const SweepWork& work) {
  const v1::JobSpec& spec = work.spec;
  WorkParts parts;
  std::error_code error;
  parts.add("directory", std::filesystem::canonical(spec.directory(), error).native());
  parts.add("command", spec.expand());
  for (const v1::App& app : spec.apps()) {
    parts.add_words("command", "", app.argv());
    parts.add("directory", app.directory());
    add_sizes(spec.placement(), app.placement(), parts);
  }
  for (const v1::RankOverride& change : spec.overrides()) {
    if (!change.argv().empty()) parts.add_words("command", change.ranks(), change.argv());
    if (!change.wrapper().empty()) parts.add_words("wrappers", change.ranks(), change.wrapper());
    for (const std::string& entry : change.environment()) parts.add_variable(entry, change.ranks());
  }
  for (const std::string& entry : work.variables) parts.add_variable(entry, "");
  parts.add("output", spec.streams().output_directory());
  parts.add("preset", static_cast<int>(spec.environment_preset()));
  add_preloaded(work, parts);
  for (const SizePattern& size : work.sizes) {
    if (size.kind != SizePattern::Kind::kTimeout)
      parts.add("sizes", static_cast<int>(size.kind), size.apps.front(), size.text);
  }
  if (work.folders != nullptr) add_task_folders(*work.folders, parts);
  return parts.finish();
}

std::vector<std::string> find_changes(const WorkSums& before, const WorkSums& now) {
  WorkSums differing;
  std::ranges::set_symmetric_difference(before, now, std::inserter(differing, differing.end()));
  std::vector<std::string> changes;
  for (const auto& [name, words] : kWorkParts) {
    for (const auto& [part, sum] : differing) {
      if (part.starts_with(name)) changes.push_back(std::string(words) + part.substr(name.size()));
    }
  }
  return changes;
}

}  // namespace rankd
