// LSF's blaunch.
#include "lib/launch/starter/starter.h"
#include "lib/model/formats/scheduler.h"

namespace rankd {
namespace {

class LsfStarter : public Starter {
 public:
  using Starter::Starter;

 private:
  Result<std::vector<StarterCommand>> make_commands(const StartRequest& request) const override {
    return once_for_each_host(request, [&](const std::string& host) {
      return joined({host}, request.command_for(host));
    });
  }
};

Argv default_lsf_program(const Environment& environment) {
  if (find_scheduler(environment) != Scheduler::kLsf) return {};
  return {"blaunch"};
}

}  // namespace

const StarterKind starter_kinds::lsf{"blaunch", default_lsf_program, make_starter<LsfStarter>};

}  // namespace rankd
