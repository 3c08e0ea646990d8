// rankd: the daemon on each node.
#include <unistd.h>

#include "daemon/node/node_daemon.h"
#include "lib/node/hooks/hook_rights.h"
#include "lib/node/supervise/pam_service.h"
#include "lib/service/daemon/daemon_main.h"

namespace rankd {
namespace {

// A hook that goes missing later drains the node, and must not keep its daemon from restarting.
Result<> check_config(const NodeConfig& config, bool thorough) {
  if (!RANKD_HAS_PAM && !config.pam_service.empty())
    return fail("this rankd was built without libpam; remove pam_service");
  if (!config.pam_service.empty()) RANKD_TRY(check_pam_service(config.pam_service));
  for (const HookConfig* hook : {&config.prolog, &config.epilog, &config.health_check}) {
    if (hook->path.empty()) continue;
    const Result<> rights = check_hook_rights(hook->path);
    if (!rights && (thorough || rights.error().kind == ErrorKind::kDenied))
      return within("refusing the hook " + hook->path, rights);
    if (thorough && access(hook->path.c_str(), X_OK) != 0)
      return fail_errno("cannot run {}", hook->path);
  }
  return {};
}

}  // namespace
}  // namespace rankd

int main(int argc, char** argv) {
  const auto config = rankd::start_node_daemon(argc, argv, rankd::check_config);
  if (!config) return config.error();
  std::optional<rankd::NodeDaemon> daemon;
  rankd::run_daemon(
      [&](rankd::Loop& loop) { return daemon.emplace(loop, *config).start(rankd::check_config); },
      [&] { daemon->stop(); });
}
