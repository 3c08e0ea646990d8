#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "lib/base/loop/worker.h"
#include "lib/controller/logic/store.h"

namespace rankd {

// Holds the controller's actions until their changes are on the disk. A worker thread writes, and
// all actions that arrive during one commit go into the next commit together. A failed commit is
// tried again until it succeeds, so a full disk stops the cluster's progress and loses nothing.
class Committer {
 public:
  struct Callbacks {
    // Called with each set of actions once it is committed, in the order in which they were added.
    std::function<void(Actions)> on_committed;
    // Called after each failed commit. The callback may remove changes and messages from the
    // actions.
    std::function<void(std::deque<Actions>& held, const Error&)> on_held;
    // Called after each attempt to commit, with the time that it took.
    std::function<void(int64_t duration_ns, bool succeeded)> on_attempt;
  };

  Committer(Loop& loop, std::unique_ptr<Store> store, Retention retention, Callbacks callbacks);

  void add(Actions actions);
  void set_retention(Retention retention);
  // Finds out whether the store can be written and has room for a small commit, and calls back with
  // the answer. Calls come back in order.
  void check_writable(std::function<void(const Result<>&)> on_known);
  // Runs `work` on the thread that commits.
  void between_commits(std::function<void(Store&)> work);
  // Why the last commit failed, until one succeeds.
  const std::optional<Error>& failure() const { return failure_; }

 private:
  void start();
  void hold(const Error& cause);
  void release(size_t count);
  void answer_checks(size_t count, const Result<>& outcome);
  void prune();

  Loop& loop_;
  // Only the worker's thread uses these two.
  std::unique_ptr<Store> store_;
  Retention retention_;
  Callbacks callbacks_;
  std::deque<Actions> held_;
  std::deque<std::function<void(const Result<>&)>> checks_;
  bool busy_ = false;
  std::optional<Error> failure_;
  Timer retry_timer_;
  Timer prune_timer_;
  Worker worker_;
};

}  // namespace rankd
