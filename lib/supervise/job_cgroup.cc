#include "lib/supervise/job_cgroup.h"

#include <unistd.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/os/cgroup.h"
#include "lib/os/files.h"
#include "lib/sets/id_set.h"

namespace rankd {
namespace {

Result<std::string> prepare_v1_root(const std::string& root) {
  if (access(root.c_str(), W_OK) != 0) return fail_errno("cannot make cgroups in {}", root);
  if (access((root + "/cpuset.cpus").c_str(), F_OK) != 0) return "";
  // A new cpuset would have no CPUs and no memory, and no process could join it.
  RANKD_TRY(set_cgroup_value(root + "/cgroup.clone_children", "1"));
  for (const char* file : {"/cpuset.cpus", "/cpuset.mems"}) {
    if (trim(RANKD_TRY(read_file(root + file))).empty()) return fail("{}{} is empty", root, file);
  }
  return "cpuset";
}

}  // namespace

Result<std::string> prepare_cgroup_root(const std::string& root) {
  if (is_cgroup_v1(root)) return prepare_v1_root(root);
  RANKD_TRY(read_file(root + "/cgroup.controllers"));
  if (access(root.c_str(), W_OK) != 0) return fail_errno("cannot make cgroups in {}", root);
  const std::string control = root + "/cgroup.subtree_control";
  for (const char* controller : {"+cpuset", "+memory"})
    std::ignore = set_cgroup_value(control, controller);
  return std::string(trim(RANKD_TRY(read_file(control))));
}

Result<> limit_cgroup(const std::string& path, const wire::Launch& launch) {
  const auto has = [&](const char* file) {
    return !path.empty() && access((path + file).c_str(), F_OK) == 0;
  };
  if (!launch.synthetic_topology() && has("/cpuset.cpus")) {
    CpuSet cpus;
    for (const v1::Binding& binding : launch.bindings()) {
      cpus |= RANKD_TRY(CpuSet::parse(binding.cpus()));
    }
    RANKD_TRY(set_cgroup_value(path + "/cpuset.cpus", cpus.to_string()));
  }
  const uint64_t limit = launch.spec().memory_limit_bytes();
  if (limit == 0) return {};
  if (!has("/memory.max")) {
    return fail(
        "a memory limit needs a cgroup v2 with the memory controller, and this node has none");
  }
  if (has("/memory.swap.max")) RANKD_TRY(set_cgroup_value(path + "/memory.swap.max", "0"));
  return set_cgroup_value(path + "/memory.max", std::to_string(limit));
}

bool remove_cgroup(const std::string& path) {
  if (path.empty() || rmdir(path.c_str()) == 0 || errno != EBUSY) return true;
  kill_cgroup(path);
  return false;
}

uint64_t count_oom_kills(const std::string& path) {
  if (path.empty()) return 0;
  const std::string events = read_file(path + "/memory.events").value_or("");
  const std::vector<std::string_view> words = split_words(events);
  const auto key = std::ranges::find(words, "oom_kill");
  return words.end() - key < 2 ? 0 : parse_number<uint64_t>(key[1]).value_or(0);
}

}  // namespace rankd
