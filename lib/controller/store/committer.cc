#include "lib/controller/store/committer.h"

#include <spdlog/spdlog.h>

#include "lib/base/os/clock.h"

namespace rankd {
namespace {

Error write_failure(const Error& cause) {
  return {ErrorKind::kUnavailable, "the controller cannot write its store: " + cause.message};
}

}  // namespace

using std::chrono::milliseconds;

Committer::Committer(Loop& loop, std::unique_ptr<Store> store, Retention retention,
                     Callbacks callbacks)
    : loop_(loop),
      store_(std::move(store)),
      retention_(retention),
      callbacks_(std::move(callbacks)),
      retry_timer_(loop,
                   [this] {
                     busy_ = false;
                     start();
                   }),
      prune_timer_(loop, [this] { prune(); }) {
  prune();
}

void Committer::add(Actions actions) {
  if (actions.changes.empty() && actions.messages.empty()) return;
  held_.push_back(std::move(actions));
  start();
}

void Committer::set_retention(Retention retention) {
  worker_.post([this, retention] { retention_ = retention; });
  prune();
}

void Committer::check_writable(std::function<void(const Result<>&)> on_known) {
  checks_.push_back(std::move(on_known));
  start();
}

void Committer::between_commits(std::function<void(Store&)> work) {
  worker_.post([this, work = std::move(work)] { work(*store_); });
}

void Committer::start() {
  while (!busy_ && !failure_ && !held_.empty() && held_.front().changes.empty()) {
    Actions actions = std::move(held_.front());
    held_.pop_front();
    callbacks_.on_committed(std::move(actions));
  }
  if (busy_ || (held_.empty() && checks_.empty() && !failure_)) return;
  busy_ = true;
  // Adding to a deque moves none of its elements.
  std::vector<const Changes*> changes;
  changes.reserve(held_.size());
  for (const Actions& actions : held_) changes.push_back(&actions.changes);
  worker_.post([this, changes = std::move(changes), checks = checks_.size()] {
    const auto began = std::chrono::steady_clock::now();
    Result<> result = store_->commit(changes);
    const std::chrono::nanoseconds took = std::chrono::steady_clock::now() - began;
    Result<> room = result && checks > 0 ? store_->reserve_room() : Result<>();
    loop_.post([this, count = changes.size(), checks, result = std::move(result),
                room = std::move(room), took] {
      callbacks_.on_attempt(took.count(), result.has_value());
      if (!result) {
        hold(result.error());
        return;
      }
      release(count);
      answer_checks(checks, room ? room : Failure(write_failure(room.error())));
      busy_ = false;
      start();
    });
  });
}

void Committer::hold(const Error& cause) {
  if (!failure_) spdlog::error("cannot store jobs, and will keep trying: {}", cause.message);
  failure_ = write_failure(cause);
  callbacks_.on_held(held_, *failure_);
  answer_checks(checks_.size(), Failure(*failure_));
  retry_timer_.start(milliseconds(500));
}

void Committer::release(size_t count) {
  if (std::exchange(failure_, std::nullopt)) spdlog::info("the store can be written again");
  for (; count > 0; --count) {
    Actions actions = std::move(held_.front());
    held_.pop_front();
    callbacks_.on_committed(std::move(actions));
  }
}

void Committer::answer_checks(size_t count, const Result<>& outcome) {
  for (; count > 0; --count) {
    const auto on_known = std::move(checks_.front());
    checks_.pop_front();
    on_known(outcome);
  }
}

void Committer::prune() {
  worker_.post([this] {
    const Result<bool> more = store_->prune(wall_ns(), retention_);
    if (!more) spdlog::warn("cannot remove old jobs: {}", more.error().message);
    // In small steps, with room for commits between them.
    loop_.post([this, soon = more.value_or(false)] {
      prune_timer_.start(milliseconds(soon ? 10 : 60'000));
    });
  });
}

}  // namespace rankd
