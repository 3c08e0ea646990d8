// PBS Professional's pbs_tmrsh, and Torque's pbsdsh. The two schedulers set the same variables.
#include <unistd.h>

#include <algorithm>
#include <map>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/base/os/spawn.h"
#include "lib/base/sets/host_name.h"
#include "lib/launch/starter/starter.h"
#include "lib/launch/starter/starter_variables.h"
#include "lib/model/formats/scheduler.h"

namespace rankd {
namespace {

bool is_on_path(const std::string& program, const Environment& environment) {
  return std::ranges::any_of(helper_paths(program, environment),
                             [](const auto& path) { return access(path.c_str(), X_OK) == 0; });
}

// Where PBS Professional has written the job's node file. Its settings are lines of NAME=VALUE,
// and variables override them.
std::string own_node_file(const Environment& job) {
  const std::string text =
      read_file(std::string(job.get("PBS_CONF_FILE").value_or("/etc/pbs.conf"))).value_or("");
  Environment settings;
  for (const std::string_view line : split(text, '\n')) {
    if (line.contains('=')) settings.put(trim(line));
  }
  settings.put_all(job.entries());
  const std::string_view home =
      settings.get("PBS_MOM_HOME").value_or(settings.get("PBS_HOME").value_or("/var/spool/pbs"));
  return fmt::format("{}/aux/{}", home, job.get("PBS_JOBID").value_or(""));
}

// The hosts of a node file, by the first labels of their names. None if the file cannot be read.
using NodeNames = std::multimap<std::string, std::string>;

NodeNames read_node_names(const std::string& path) {
  NodeNames names;
  const Result<TextFile> file = TextFile::read(path);
  if (!file) return names;
  for (const v1::HostGrant& host : parse_slot_file(*file).value_or(std::vector<v1::HostGrant>()))
    names.emplace(to_lower(first_label(host.name())), host.name());
  return names;
}

std::optional<std::string> spelling_in(const NodeNames& names, const std::string& host) {
  for (auto [at, end] = names.equal_range(to_lower(first_label(host))); at != end; ++at) {
    if (is_same_host(at->second, host)) return at->second;
  }
  return std::nullopt;
}

// A task gets none of the script's variables. These words go before a command, and give it the
// library path that it may need to start at all.
Argv keeping_library_path(const Environment& job) {
  const std::optional<std::string_view> path = job.get("LD_LIBRARY_PATH");
  if (!path) return {};
  Environment kept;
  kept.set("LD_LIBRARY_PATH", *path);
  list_forwarded_variables(kept);
  return joined({"/usr/bin/env"}, kept.entries());
}

class PbsStarter : public Starter {
 public:
  // pbs_tmrsh takes a host's line in $PBS_NODEFILE as its number in the job, and scripts often
  // point that variable at a sorted or shortened copy. So pbs_tmrsh gets the original, unless the
  // copy has names of its own, such as those of another network.
  PbsStarter(Argv program, const Environment& job) : Starter(std::move(program), job), job_(job) {
    const std::string path = own_node_file(job);
    NodeNames original = read_node_names(path);
    const auto is_original = [&](const auto& entry) {
      return spelling_in(original, entry.second).has_value();
    };
    const NodeNames given = read_node_names(std::string(job.get("PBS_NODEFILE").value_or("")));
    if (original.empty() || !std::ranges::all_of(given, is_original)) return;
    job_.set("PBS_NODEFILE", path);
    node_names_ = std::move(original);
  }

  const Environment& environment() const override { return job_; }
  bool passes_input() const override { return false; }

 private:
  Result<std::vector<StarterCommand>> make_commands(const StartRequest& request) const override {
    const bool is_torque = split(program().front(), '/').back() == "pbsdsh";
    const Argv prefix = keeping_library_path(job_);
    return once_for_each_host(request, [&](const std::string& host) {
      const std::string node = spelling_in(node_names_, host).value_or(host);
      return joined(is_torque ? Argv{"-h", node} : Argv{node},
                    joined(prefix, request.command_for(host)));
    });
  }

  Environment job_;
  NodeNames node_names_;
};

Argv default_pbs_program(const Environment& environment) {
  if (find_scheduler(environment) != Scheduler::kPbs) return {};
  // PBS Professional has both programs, and its pbsdsh cannot name a host.
  const bool is_torque = !is_on_path("pbs_tmrsh", environment) && is_on_path("pbsdsh", environment);
  return {is_torque ? "pbsdsh" : "pbs_tmrsh"};
}

}  // namespace

const StarterKind starter_kinds::pbs{"pbs_tmrsh pbsdsh", default_pbs_program,
                                     make_starter<PbsStarter>};

}  // namespace rankd
