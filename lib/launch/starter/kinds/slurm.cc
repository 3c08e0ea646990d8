// Slurm's srun. One step serves many hosts, and each host's name is in its variables.
#include "lib/launch/starter/slurm_step.h"
#include "lib/launch/starter/starter.h"
#include "lib/model/formats/scheduler.h"

namespace rankd {
namespace {

class SlurmStarter : public Starter {
 public:
  SlurmStarter(const Argv& srun, const Environment& job) : Starter(srun, job), steps_(srun, job) {}
  const Environment& environment() const override { return steps_.environment(); }

 private:
  Result<std::vector<StarterCommand>> make_commands(const StartRequest& request) const override {
    Argv argv = RANKD_TRY(steps_.for_daemons(request.hosts, request.command));
    return std::vector{
        StarterCommand{{request.hosts.begin(), request.hosts.end()}, std::move(argv)}};
  }

  SlurmSteps steps_;
};

Argv default_slurm_program(const Environment& environment) {
  if (find_scheduler(environment) != Scheduler::kSlurm) return {};
  return {"srun"};
}

}  // namespace

const StarterKind starter_kinds::slurm{"srun", default_slurm_program, make_starter<SlurmStarter>};

}  // namespace rankd
