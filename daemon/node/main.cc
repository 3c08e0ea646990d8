// rankd: the daemon on each node.
#include "daemon/node/node_daemon.h"
#include "lib/service/daemon_main.h"

int main(int argc, char** argv) {
  const auto config = rankd::start_node_daemon(argc, argv);
  if (!config) return config.error();
  std::optional<rankd::NodeDaemon> daemon;
  rankd::run_daemon([&](rankd::Loop& loop) { return daemon.emplace(loop, *config).start(); },
                    [&] { daemon->stop(); });
}
