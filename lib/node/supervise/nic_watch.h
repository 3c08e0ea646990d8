#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "lib/base/loop/loop.h"
#include "lib/model/topology/nic.h"

namespace rankd {

// Notices when a port of this machine's network cards goes down or comes up. A fabric's ports often
// come up after rankd has started. Only its loop may call it.
class NicWatch {
 public:
  // Make the watch before looking at the cards, so that no change falls between the two.
  NicWatch(Loop& loop, std::function<void()> on_change);
  NicWatch(const NicWatch&) = delete;

 private:
  void handle_events();
  void check();

  std::function<void()> on_change_;
  std::vector<Nic> known_;
  Timer poll_;
  Timer recheck_;
  std::optional<FdWatch> events_;
};

}  // namespace rankd
