// Grid Engine's qrsh, which runs the command through a shell.
#include <unistd.h>

#include <algorithm>

#include "lib/launch/starter/starter.h"
#include "lib/model/formats/scheduler.h"

namespace rankd {
namespace {

// Completes a qrsh command for use inside a job, whether a setting has named qrsh or we have.
Argv within_job(Argv qrsh, const Environment& job) {
  // A job's PATH need not have Grid Engine's programs.
  const std::string installed =
      fmt::format("{}/bin/{}/qrsh", job.get("SGE_ROOT").value_or(""), job.get("ARC").value_or(""));
  if (qrsh.front() == "qrsh" && job.get("SGE_ROOT") && installed.starts_with('/') &&
      access(installed.c_str(), X_OK) == 0)
    qrsh.front() = installed;
  // Without -inherit, qrsh would submit a new job.
  for (const char* option : {"-V", "-inherit"}) {
    if (std::ranges::count(qrsh, option) == 0) qrsh.emplace(qrsh.begin() + 1, option);
  }
  return qrsh;
}

class GridEngineStarter : public Starter {
 public:
  GridEngineStarter(Argv qrsh, const Environment& job)
      : Starter(within_job(std::move(qrsh), job), job) {}

 private:
  Result<std::vector<StarterCommand>> make_commands(const StartRequest& request) const override {
    return once_for_each_host(request, [&](const std::string& host) {
      return joined({host}, quoted_for_shell(request.command_for(host)));
    });
  }
};

Argv default_grid_engine_program(const Environment& environment) {
  if (find_scheduler(environment) != Scheduler::kGridEngine) return {};
  return {"qrsh"};
}

}  // namespace

const StarterKind starter_kinds::grid_engine{"qrsh", default_grid_engine_program,
                                             make_starter<GridEngineStarter>};

}  // namespace rankd
