// Grid Engine's qrsh, which runs the command through a shell.
#include "lib/launch/starter/starter.h"
#include "lib/model/formats/scheduler.h"

namespace rankd {
namespace {

class GridEngineStarter : public Starter {
 public:
  using Starter::Starter;

 private:
  Result<std::vector<StarterCommand>> make_commands(const StartRequest& request) const override {
    return once_for_each_host(request, [&](const std::string& host) {
      return joined({host}, quoted_for_shell(request.command_for(host)));
    });
  }
};

Argv default_grid_engine_program(const Environment& environment) {
  if (find_scheduler(environment) != Scheduler::kGridEngine) return {};
  return {"qrsh", "-inherit", "-V"};
}

}  // namespace

const StarterKind starter_kinds::grid_engine{"qrsh", default_grid_engine_program,
                                             make_starter<GridEngineStarter>};

}  // namespace rankd
