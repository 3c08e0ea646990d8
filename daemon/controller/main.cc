// rankctld: the cluster's controller.
#include "daemon/controller/controller_daemon.h"
#include "lib/service/daemon_main.h"

int main(int argc, char** argv) {
  const auto config = rankd::start_controller_daemon(argc, argv);
  if (!config) return config.error();
  rankd::run_daemon([&](rankd::Loop& loop) -> rankd::Result<> {
    RANKD_TRY(rankd::ControllerDaemon::start(loop, *config));
    rankd::notify_ready();
    return {};
  });
}
