// rankctld: the cluster's controller.
#include "daemon/controller/controller_server.h"
#include "daemon/controller/site_limits.h"
#include "daemon/controller/store_access.h"
#include "lib/base/core/text.h"
#include "lib/service/daemon/daemon_main.h"

namespace rankd {
namespace {

// A name that is unknown at a start may only mean that the user database is not up yet.
Result<> check_config(const ControllerConfig& config, bool thorough) {
  RANKD_TRY(check_database_setting(config));
  if (config.takeover_ms < 1000) return fail("takeover_seconds must be at least 1");
  if (thorough) RANKD_TRY(resolve_limits(config.limits));
  return {};
}

int copy_store(const ControllerConfig& config, const StoreCopy& copy) {
  const Result<> copied = copy.export_file.empty() ? import_store(config, copy.import_file)
                                                   : export_store(config, copy.export_file);
  if (!copied) fmt::print(stderr, "{}", message_line("rankctld", copied.error().message));
  return copied ? 0 : 1;
}

}  // namespace
}  // namespace rankd

int main(int argc, char** argv) {
  rankd::StoreCopy copy;
  const auto config = rankd::start_controller_daemon(argc, argv, rankd::check_config, copy);
  if (!config) return config.error();
  if (!copy.import_file.empty() || !copy.export_file.empty())
    return rankd::copy_store(*config, copy);
  rankd::run_daemon([&](rankd::Loop& loop) -> rankd::Result<> {
    RANKD_TRY(rankd::ControllerServer::start(loop, *config, rankd::check_config, argv));
    rankd::notify_ready();
    return {};
  });
}
