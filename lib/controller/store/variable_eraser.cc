#include "lib/controller/store/variable_eraser.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "lib/base/os/clock.h"

namespace rankd {
namespace {

// A scrub holds up commits, so a busy cluster does one seldom, and for a hundredth of its time at
// the most.
constexpr int64_t kScrubDelay = kSecond;
constexpr int64_t kScrubGap = 10 * kSecond;
constexpr int64_t kRestsForAScrub = 100;

// Less than any client waits for an answer.
constexpr std::chrono::seconds kErasurePatience(3);
constexpr std::chrono::milliseconds kReaderGap(250);
constexpr int kMostWaitsForReaders = 240;

}  // namespace

VariableEraser::VariableEraser(Loop& loop, Committer& committer)
    : loop_(loop),
      committer_(committer),
      scrub_timer_(loop, [this] { scrub(); }),
      step_timer_(loop, [this] { run_step(); }),
      patience_timer_(loop, [this] {
        answer(fail_as(ErrorKind::kBusy, "the controller is still erasing environments"));
      }) {
  // The controller before this one may have stopped between an end and its scrub.
  scrub();
}

void VariableEraser::note_ends() {
  has_ends_ = true;
  const int64_t delay_ns = std::max(kScrubDelay, next_scrub_ns_ - monotonic_ns());
  scrub_timer_.start_unless_running(std::chrono::milliseconds(delay_ns / kMillisecond));
}

void VariableEraser::scrub() {
  if (std::exchange(has_ends_, false)) next_scrub_ns_ = monotonic_ns() + kScrubGap;
  committer_.between_commits([this](Store& store) {
    const int64_t began_ns = monotonic_ns();
    Result<> done = store.scrub_keys();
    loop_.post([this, done = std::move(done), took_ns = monotonic_ns() - began_ns] {
      next_scrub_ns_ = std::max(next_scrub_ns_, monotonic_ns() + kRestsForAScrub * took_ns);
      if (done) return;
      if (done.error().kind == ErrorKind::kBusy) {
        next_scrub_ns_ = 0;
      } else if (!committer_.failure()) {
        spdlog::warn("cannot clear the store of ended jobs' keys yet: {}", done.error().message);
      }
      note_ends();
    });
  });
}

void VariableEraser::erase_old(OnErased on_erased) {
  callers_.push_back(std::move(on_erased));
  patience_timer_.start_unless_running(kErasurePatience);
  if (place_) return;
  place_.emplace();
  waits_for_readers_ = 0;
  run_step();
}

void VariableEraser::run_step() {
  committer_.between_commits([this, from = *place_](Store& store) {
    loop_.post([this, step = store.erase_old_variables(from)] { finish_step(step); });
  });
}

void VariableEraser::finish_step(const Result<ErasureStep>& step) {
  if (!step && step.error().kind == ErrorKind::kBusy &&
      ++waits_for_readers_ < kMostWaitsForReaders) {
    step_timer_.start(kReaderGap);
    return;
  }
  if (!step) {
    place_.reset();
    answer(fail_as(ErrorKind::kSystem, "cannot erase the environments: {}", step.error().message));
    return;
  }
  for (const JobId job : step->jobs) {
    if (std::exchange(last_erased_, job) != job) ++erased_;
  }
  place_ = step->next;
  if (place_) {
    run_step();
  } else if (!callers_.empty()) {
    answer(std::exchange(erased_, 0));
  }
}

void VariableEraser::answer(const Result<uint64_t>& result) {
  patience_timer_.stop();
  for (const OnErased& caller : std::exchange(callers_, {})) caller(result);
}

}  // namespace rankd
