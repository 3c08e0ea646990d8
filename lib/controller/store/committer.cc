#include "lib/controller/store/committer.h"

#include <spdlog/spdlog.h>

#include "lib/base/os/clock.h"

namespace rankd {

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

void Committer::start() {
  while (!busy_ && !failure_ && !held_.empty() && held_.front().changes.empty()) {
    Actions actions = std::move(held_.front());
    held_.pop_front();
    callbacks_.on_committed(std::move(actions));
  }
  if (busy_ || held_.empty()) return;
  busy_ = true;
  // Adding to a deque moves none of its elements.
  std::vector<const Changes*> changes;
  changes.reserve(held_.size());
  for (const Actions& actions : held_) changes.push_back(&actions.changes);
  worker_.post([this, changes = std::move(changes)] {
    const auto began = std::chrono::steady_clock::now();
    Result<> result = store_->commit(changes);
    const std::chrono::nanoseconds took = std::chrono::steady_clock::now() - began;
    loop_.post([this, count = changes.size(), result = std::move(result), took] {
      callbacks_.on_attempt(took.count(), result.has_value());
      finish(count, result);
    });
  });
}

void Committer::finish(size_t count, Result<> result) {
  if (!result) {
    if (!failure_)
      spdlog::error("cannot store jobs, and will keep trying: {}", result.error().message);
    failure_ = Error{ErrorKind::kUnavailable,
                     "the controller cannot write its store: " + result.error().message};
    callbacks_.on_held(held_, *failure_);
    retry_timer_.start(milliseconds(500));
    return;
  }
  if (std::exchange(failure_, std::nullopt)) spdlog::info("the store can be written again");
  for (; count > 0; --count) {
    Actions actions = std::move(held_.front());
    held_.pop_front();
    callbacks_.on_committed(std::move(actions));
  }
  busy_ = false;
  start();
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
