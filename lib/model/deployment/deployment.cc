#include "lib/model/deployment/deployment.h"

namespace rankd {

DeploymentRules rules_of(const Deployment& deployment) {
  using enum Deployment::Mode;
  const Deployment::Mode mode = deployment.mode;
  const bool standalone = mode == kStandalone || mode == kJobDaemons;
  const bool personal = mode != kSystemCluster;
  const bool is_in_rankrun = mode == kStandalone;
  const ShepherdParent without_rankd =
      is_in_rankrun ? ShepherdParent::kRankrun : ShepherdParent::kProxy;
  return {.standalone = standalone,
          .personal = personal,
          .logged_in_by_owner = personal && deployment.came_by_starter,
          .loopback = is_in_rankrun || deployment.simulated,
          .takes_claims = !deployment.simulated,
          .reads_gpu_grant = personal && !is_in_rankrun && !deployment.simulated,
          .controller_in_process = standalone && !deployment.came_by_starter,
          .limits_silence = !is_in_rankrun,
          .shepherd_parent = standalone ? without_rankd : ShepherdParent::kDaemon};
}

}  // namespace rankd
