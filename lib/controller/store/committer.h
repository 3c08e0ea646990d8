#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "lib/base/loop/worker.h"
#include "lib/controller/logic/store.h"

namespace rankd {

// Holds the controller's actions until their changes are on the disk. The writing is off the loop,
// and whatever arrives during one commit goes into the next together. A commit that fails is tried
// again until it succeeds, so a full disk stops the cluster's progress and loses nothing.
class Committer {
 public:
  struct Callbacks {
    // Called with each set of actions once it is committed, in the order in which they were added.
    std::function<void(Actions)> on_committed;
    // Called after each failed commit. It may take changes and messages out of the actions.
    std::function<void(std::deque<Actions>& held, const Error&)> on_held;
    // Called after each attempt to commit, with the time that it took.
    std::function<void(int64_t duration_ns, bool succeeded)> on_attempt;
  };

  Committer(Loop& loop, std::unique_ptr<Store> store, Retention retention, Callbacks callbacks);

  void add(Actions actions);
  void set_retention(Retention retention);
  // Why the last commit failed, until one succeeds.
  const std::optional<Error>& failure() const { return failure_; }

 private:
  void start();
  void finish(size_t count, Result<> result);
  void prune();

  Loop& loop_;
  // Only the worker's thread uses these two.
  std::unique_ptr<Store> store_;
  Retention retention_;
  Callbacks callbacks_;
  std::deque<Actions> held_;
  bool busy_ = false;
  std::optional<Error> failure_;
  Timer retry_timer_;
  Timer prune_timer_;
  Worker worker_;
};

}  // namespace rankd
