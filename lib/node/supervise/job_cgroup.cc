#include "lib/node/supervise/job_cgroup.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/base/os/cgroup.h"
#include "lib/base/os/files.h"

namespace rankd {
namespace {

constexpr std::string_view kUserCgroupPrefix = "user-";

bool is_present(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// A new cpuset of version 1 has no CPUs and no memory, so no process could join it.
Result<> fill_cpuset(const std::string& folder) {
  const std::string parent = folder.substr(0, folder.rfind('/'));
  for (const char* file : {"/cpuset.cpus", "/cpuset.mems"}) {
    const Result<std::string> own = read_file(folder + file);
    if (!own || !trim(*own).empty()) continue;
    const std::string inherited = RANKD_TRY(read_file(parent + file));
    if (trim(inherited).empty()) return fail("{}{} is empty", parent, file);
    RANKD_TRY(set_cgroup_value(folder + file, inherited));
  }
  return {};
}

// Makes one hierarchy's folder, and its missing parents.
Result<> make_cgroup_folder(const std::string& folder) {
  if (const std::string parent = folder.substr(0, folder.rfind('/')); !is_present(parent))
    RANKD_TRY(make_cgroup_folder(parent));
  if (mkdir(folder.c_str(), 0755) != 0 && errno != EEXIST)
    return fail_errno("cannot make the cgroup {}", folder);
  return is_cgroup_v1(folder) ? fill_cpuset(folder) : Result<>();
}

// A controller that the kernel does not offer here is left out.
void enable_controllers(const std::string& cgroup) {
  if (const auto file = find_cgroup_file(cgroup, "memory.use_hierarchy"))
    std::ignore = set_cgroup_value(*file, "1");
  for (const char* controller : {"+cpuset", "+memory", "+pids"})
    std::ignore = set_cgroup_value(cgroup + "/cgroup.subtree_control", controller);
}

}  // namespace

Result<std::string> prepare_cgroup_root(const std::string& configured) {
  std::string root = configured;
  if (!is_present(root) && root.starts_with(kCgroupMount)) {
    // Under version 1, systemd keeps its units' cgroups in a hierarchy of its own.
    std::string in_systemd =
        fmt::format("{}systemd/{}", kCgroupMount, root.substr(kCgroupMount.size()));
    if (is_cgroup_v1(in_systemd)) root = std::move(in_systemd);
  }
  if (access(root.c_str(), W_OK) != 0) return fail_errno("cannot make cgroups in {}", root);
  if (!is_present(root + "/cgroup.procs")) return fail("{} is not a cgroup", root);
  for (const std::string& folder : cgroup_folders(root)) {
    // An ordinary user may have been given the folder of only one hierarchy.
    const Result<> made = make_cgroup_folder(folder);
    if (!made && (folder == root || geteuid() == 0)) return Failure(made.error());
  }
  enable_controllers(root);
  return root;
}

std::string user_cgroup(const std::string& root, uid_t user) {
  return fmt::format("{}/{}{}", root, kUserCgroupPrefix, user);
}

Result<std::string> make_job_cgroup(const std::string& root, uid_t user, const std::string& name) {
  const std::string below = user_cgroup("", user);
  const bool is_users_first = !is_present(root + below);
  for (const std::string& folder : cgroup_folders(root)) {
    if (folder != root && access(folder.c_str(), W_OK) != 0) continue;
    RANKD_TRY(make_cgroup_folder(folder + below));
    if (is_users_first) enable_controllers(folder + below);
    if (const Result<> made = make_cgroup_folder(fmt::format("{}{}{}", folder, below, name));
        !made) {
      remove_cgroup(user_cgroup(root, user) + name);
      return Failure(made.error());
    }
  }
  return user_cgroup(root, user) + name;
}

bool remove_cgroup(const std::string& path) {
  if (path.empty()) return true;
  bool is_gone = true;
  for (const std::string& folder : cgroup_folders(path)) {
    if (rmdir(folder.c_str()) == 0 || errno != EBUSY) continue;
    kill_cgroup(folder);
    is_gone = false;
  }
  return is_gone;
}

void remove_other_cgroups(const std::string& root, const std::set<std::string>& kept) {
  if (root.empty()) return;
  for (const std::string& name : list_directory(root)) {
    const std::string path = fmt::format("{}/{}", root, name);
    if (name.starts_with("rankd-") && !kept.contains(name)) remove_cgroup(path);
    if (!name.starts_with(kUserCgroupPrefix)) continue;
    remove_other_cgroups(path, kept);
    for (const std::string& folder : cgroup_folders(path)) rmdir(folder.c_str());
  }
}

uint64_t count_oom_kills(const std::string& path) {
  std::optional<std::string> file = find_cgroup_file(path, "memory.events");
  if (!file) file = find_cgroup_file(path, "memory.oom_control");
  if (!file) return 0;
  const std::string events = read_file(*file).value_or("");
  const std::vector<std::string_view> words = split_words(events);
  const auto key = std::ranges::find(words, "oom_kill");
  return words.end() - key < 2 ? 0 : parse_number<uint64_t>(key[1]).value_or(0);
}

}  // namespace rankd
