#include "daemon/shepherd/preparation.h"

namespace rankd {
namespace {

// A node may be lost, in a job that goes on without it.
constexpr uint32_t kMasterLimitSeconds = 120;

}  // namespace

Preparation::Preparation(Loop& loop, WireupEngine& wireup, Ports& ports, Callbacks callbacks)
    : wireup_(wireup),
      ports_(ports),
      callbacks_(std::move(callbacks)),
      files_(loop, wireup.map(),
             {callbacks_.transmit, std::bind_front(&Preparation::handle_files, this)}) {}

void Preparation::handle_files(Result<> filled) {
  if (filled) filled = agree_on_master();
  if (!filled) callbacks_.on_done(filled);
}

// Unless it fails, `on_done` follows.
Result<> Preparation::agree_on_master() {
  const JobMap& map = wireup_.map();
  if (map.launch.spec().environment_preset() == v1::ENVIRONMENT_PRESET_NONE) {
    callbacks_.on_done({});
    return {};
  }
  std::string ours;
  if (map.local_rank(Rank(0))) {
    const uint32_t port = RANKD_TRY(ports_.reserve());
    ours = fmt::format("{} {}", port, own_address_for_peers(map));
  }
  const auto take = [this](const Result<WireupEngine::Gathered>& all) {
    if (!all) {
      callbacks_.on_done(within("cannot learn rank 0's port", Result<>(Failure(all.error()))));
      return;
    }
    const size_t space = all->data.find(' ');
    master_ = {.address = all->data.substr(space + 1), .port = all->data.substr(0, space)};
    callbacks_.on_done({});
  };
  wireup_.collective("torch", {{map.launch.name_space(), std::nullopt}}, std::move(ours), take,
                     kMasterLimitSeconds);
  return {};
}

}  // namespace rankd
