#include "daemon/shepherd/preparation.h"

namespace rankd {
namespace {

// A node may be lost, in a job that goes on without it.
constexpr uint32_t kMasterLimitSeconds = 120;

}  // namespace

Preparation::Preparation(Loop& loop, WireupEngine& wireup, Ports& ports, Callbacks callbacks)
    : loop_(loop),
      wireup_(wireup),
      ports_(ports),
      callbacks_(std::move(callbacks)),
      files_(loop, wireup.map(),
             {callbacks_.transmit, std::bind_front(&Preparation::handle_files, this)}) {}

void Preparation::begin(bool standalone) {
  standalone_ = standalone;
  files_.fill();
}

void Preparation::handle_files(Result<> filled) {
  if (!filled) {
    callbacks_.on_done(std::move(filled));
  } else if (wireup_.map().launch.spec().restarts().check().empty()) {
    meet();
  } else {
    check_.emplace(loop_, wireup_.map(), std::bind_front(&Preparation::handle_check, this));
    if (const Result<> started = check_->start(standalone_); !started) handle_check(started);
  }
}

// A host that has failed waits for the other verdicts too, so that one attempt finds all bad hosts.
void Preparation::handle_check(const Result<>& checked) {
  if (!checked)
    check_failure_ = fail("its host failed the check: {}", checked.error().message).error();
  const auto take = [this](const Result<WireupEngine::Gathered>& failures) {
    if (check_failure_) {
      callbacks_.on_done({});
    } else if (!failures) {
      callbacks_.on_done(
          within("cannot learn how the other checks ended", Result<>(Failure(failures.error()))));
    } else if (failures->data.empty()) {
      meet();
    }
  };
  const auto limit = std::chrono::ceil<std::chrono::seconds>(check_->time_limit());
  wireup_.collective("check", {{wireup_.map().launch.name_space(), std::nullopt}},
                     checked ? "" : "failed", take,
                     static_cast<uint32_t>(limit.count()) + kMasterLimitSeconds);
}

void Preparation::meet() {
  if (Result<> begun = agree_on_master(); !begun) callbacks_.on_done(std::move(begun));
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
