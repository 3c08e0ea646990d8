#include "lib/session/sweep/folder_patterns.h"

#include <unistd.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/session/sweep/sweep_report.h"

namespace rankd {
namespace {

// `links_left` ends a loop of links, on which making the folder will then fail.
std::filesystem::path resolve_from(std::filesystem::path base, const std::filesystem::path& path,
                                   int& links_left) {
  for (const std::filesystem::path& part : path) {
    if (part.empty() || part == ".") continue;
    base = part == ".." ? base.parent_path() : base / part;
    std::error_code error;
    const std::filesystem::path target = std::filesystem::read_symlink(base, error);
    if (!error && links_left-- > 0) base = resolve_from(base.parent_path(), target, links_left);
  }
  return base;
}

size_t count_steps_up(const std::string& path) {
  return std::ranges::count(split(path, '/'), "..");
}

std::string normal_folder(const std::string& path) {
  return (std::filesystem::path(path) / "").lexically_normal();
}

}  // namespace

std::filesystem::path resolve_links(const std::filesystem::path& path) {
  int links_left = 40;
  std::error_code error;
  return resolve_from(std::filesystem::current_path(error), path, links_left);
}

bool is_within(const std::filesystem::path& path, const std::filesystem::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

bool is_executable_file(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0;
}

void give_each_task_a_folder(const Items& items, std::string& pattern) {
  if (!pattern.empty() &&
      items.made_up_values(0, "a").fill(pattern) == items.made_up_values(1, "b").fill(pattern)) {
    pattern += fmt::format("/{}", items.number_placeholder());
  }
}

std::string common_folder(const std::string& pattern) {
  return pattern.substr(0, pattern.rfind('/', pattern.find("%{")) + 1);
}

Result<> check_stays_inside(const std::string& pattern, const Items& items, uint32_t task,
                            std::string_view what) {
  const std::string folder = items.values_of(task).fill(pattern);
  if (count_steps_up(folder) <= count_steps_up(pattern) &&
      folder.starts_with('/') == pattern.starts_with('/')) {
    return {};
  }
  return fail("{} would lead out of the {}; name the folders by {}", name_task(task, items), what,
              items.number_placeholder());
}

Result<> check_output_folders(const std::string& pattern, const Items& items) {
  if (items.made_up_values(0, "a").fill(pattern) == items.made_up_values(0, "b").fill(pattern))
    return {};
  std::vector<std::pair<size_t, uint32_t>> hashes;
  for (uint32_t task = 0; task < items.size(); ++task) {
    RANKD_TRY(check_stays_inside(pattern, items, task, "output folder"));
    const std::string folder = normal_folder(items.values_of(task).fill(pattern));
    hashes.emplace_back(std::hash<std::string>()(folder), task);
  }
  std::ranges::sort(hashes);
  const auto same = std::ranges::adjacent_find(hashes, {}, &std::pair<size_t, uint32_t>::first);
  if (same == hashes.end()) return {};
  return fail("{} and {} would share the output folder {:.200}; put /{} in its name",
              name_task(same[0].second, items), name_task(same[1].second, items),
              items.values_of(same->second).fill(pattern), items.number_placeholder());
}

}  // namespace rankd
