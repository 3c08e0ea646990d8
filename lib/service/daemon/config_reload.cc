#include "lib/service/daemon/config_reload.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <csignal>

#include "lib/service/daemon/daemon_log.h"

namespace rankd {

template <typename Config>
ConfigReload<Config>::ConfigReload(Loop& loop, Config& running, ConfigCheck<Config> check,
                                   Prepare prepare)
    : loop_(loop),
      running_(running),
      check_(check),
      prepare_(std::move(prepare)),
      hangup_(loop, SIGHUP, [this] { begin(); }) {
  hold_hangups(false);
}

template <typename Config>
void ConfigReload<Config>::begin() {
  is_wanted_again_ = std::exchange(is_reading_, true);
  if (is_wanted_again_) return;
  reader_.post([this] {
    loop_.post([this, adoption = read()]() mutable {
      if (adoption) {
        (*adoption)();
      } else {
        spdlog::error("not reloaded, so the settings stay as they were: {}",
                      adoption.error().message);
      }
      is_reading_ = false;
      if (is_wanted_again_) begin();
    });
  });
}

template <typename Config>
Result<Task> ConfigReload<Config>::read() {
  Config fresh = RANKD_TRY(load_again(running_.file, check_));
  Task pass_on = RANKD_TRY(prepare_(fresh));
  return [this, fresh = std::move(fresh), pass_on = std::move(pass_on)]() mutable {
    adopt(fresh, std::move(pass_on));
  };
}

template <typename Config>
void ConfigReload<Config>::adopt(const Config& fresh, Task pass_on) {
  const ConfigChanges changes = adopt_changes(running_, fresh);
  set_log_level(running_.log_level);
  pass_on();
  for (const std::string_view key : changes.need_restart)
    spdlog::warn("{} has changed, which takes effect only after a restart", key);
  spdlog::info("reloaded {}: {}", running_.file,
               changes.adopted.empty() ? "no new setting"
                                       : fmt::format("new {}", fmt::join(changes.adopted, ", ")));
}

template class ConfigReload<ControllerConfig>;
template class ConfigReload<NodeConfig>;

}  // namespace rankd
