#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "lib/controller/logic/allocations.h"
#include "lib/controller/logic/watchers.h"

namespace rankd {

// Finds the nodes that have been silent for longer than the silence limit. Time in which the
// controller itself could not listen counts against nobody.
class SilenceWatch {
 public:
  SilenceWatch(const ControllerSettings& settings, const int64_t& now_ns, Deadlines& deadlines,
               Actions& actions, NodeTable& nodes, Allocations& allocations, JobTable& jobs,
               Watchers& watchers);

  // Call this when a node has connected.
  void note_greeting(Node& node);
  // Handles the deadline kNodeSilence, and sets the next one.
  void check(const std::function<void(Node&, const std::string& why)>& mark_down);
  // Call this before handling deadlines. A deadline that is long overdue means that the controller
  // was not running, as in a paused virtual machine. The messages of that time have not been read
  // yet, so the time counts against no node, lease or launcher.
  void discount_own_pause();

 private:
  void discount_handshake_time();

  const ControllerSettings& settings_;
  const int64_t& now_ns_;
  Deadlines& deadlines_;
  Actions& actions_;
  NodeTable& nodes_;
  Allocations& allocations_;
  JobTable& jobs_;
  Watchers& watchers_;
  // When check() last ran, and how many stored nodes have first connected since.
  int64_t last_silence_check_ns_;
  int64_t recent_returns_ = 0;
};

}  // namespace rankd
