#include "daemon/controller/standby_duties.h"

#include "daemon/controller/store_access.h"
#include "lib/controller/store/sql_store.h"
#include "lib/controller/store/stored_accounts.h"

namespace rankd {
namespace {

constexpr std::chrono::seconds kStandbyPollGap(1);

}  // namespace

StandbyDuties::StandbyDuties(Loop& loop, const ControllerConfig& config, Rpc& rpc,
                             std::function<bool()> is_serving)
    : loop_(loop),
      config_(config),
      rpc_(rpc),
      is_serving_(std::move(is_serving)),
      revocations_(config.state_dir),
      timer_(loop, [this] { poll(); }) {
  rpc_.revoke(revocations_.certificates());
  timer_.start({});
}

void StandbyDuties::poll() {
  if (is_serving_()) {
    worker_.post([this] { database_.reset(); });
    return;
  }
  worker_.post([this] {
    // The wait for the lock already logs why the database cannot be used.
    const Result<std::vector<std::string>> revoked = visit_database();
    if (!revoked) database_.reset();
    loop_.post([this, revoked] {
      timer_.start(kStandbyPollGap);
      if (!revoked || is_serving_()) return;
      rpc_.revoke(*revoked);
      revocations_.add_certificates(*revoked);
      std::ignore = revocations_.save();
    });
  });
}

Result<std::vector<std::string>> StandbyDuties::visit_database() {
  if (!database_) database_ = RANKD_TRY(open_database(config_));
  if (!config_.accounting_file.empty())
    std::ignore = finish_claimed_accounts(*database_, config_.accounting_file);
  return load_revoked_certificates(*database_);
}

}  // namespace rankd
