#include "lib/session/debuggers/process_table.h"

#include <unistd.h>

#include <filesystem>

#include "lib/base/os/environment.h"
#include "lib/base/os/spawn.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

std::string find_executable(const v1::JobSpec& spec, const RankCommand& command) {
  Environment environment;
  environment.put_all(spec.environment());
  environment.put_all(command.environment);
  for (const std::string& candidate :
       program_paths(command.argv.front(), environment.get("PATH").value_or(""))) {
    const std::filesystem::path path =
        std::filesystem::path(command.directory) /
        (candidate.starts_with("./") ? candidate.substr(2) : candidate);
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return command.argv.front();
}

}  // namespace

ProcessTable::ProcessTable(const JobRecord& job) : job_(job) {
  const RankArguments arguments(job);
  const bool commands_vary = job.spec().expand() || !job.spec().overrides().empty();
  RankCommand previous{.argv = {""}};
  const std::string* path = &*paths_.insert("").first;
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    if (commands_vary || rank.value == 0 || job.app(rank) != job.app(Rank(rank.value - 1))) {
      Result<RankCommand> command = arguments.command(job.status(rank));
      if (command && (command->argv.front() != previous.argv.front() ||
                      command->directory != previous.directory)) {
        previous = *std::move(command);
        path = &*paths_.insert(find_executable(job.spec(), previous)).first;
      }
    }
    executables_.push_back(path);
  }
}

const std::string& ProcessTable::host(Rank rank) const {
  return job_.plan().nodes(static_cast<int>(job_.place(rank).node)).host();
}

}  // namespace rankd
