#pragma once

#include <chrono>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "lib/base/loop/loop.h"

namespace rankd {

// After a restore, the controller hears what its nodes know of revocations before it serves anyone.
// Otherwise a revoked certificate would work until the first other node had connected.
class RollCall {
 public:
  explicit RollCall(Loop& loop) : loop_(loop), limit_(loop, [this] { close(); }) {}

  // The roll call lasts until all of the nodes have answered, or for `limit`.
  void open(std::set<std::string> nodes, std::chrono::milliseconds limit) {
    absent_ = std::move(nodes);
    is_open_ = !absent_.empty();
    if (is_open_) limit_.start(limit);
  }
  bool is_open() const { return is_open_; }
  void note_answer(const std::string& node) {
    if (absent_.erase(node) > 0 && absent_.empty()) close();
  }
  // The deferred tasks run in order once the roll call is over.
  void defer(Task task) { deferred_.push_back(std::move(task)); }

 private:
  // The closing of revoked certificates' calls has been posted to the loop, and must run before the
  // deferred tasks.
  void close() {
    loop_.post([this] {
      is_open_ = false;
      for (Task& task : std::exchange(deferred_, {})) task();
    });
  }

  Loop& loop_;
  bool is_open_ = false;
  std::set<std::string> absent_;
  std::vector<Task> deferred_;
  Timer limit_;
};

}  // namespace rankd
