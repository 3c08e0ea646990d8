#pragma once

#include <functional>
#include <map>
#include <string>

#include "lib/base/loop/loop.h"

namespace rankd {

// Tells the controller of a personal cluster that a host has gone for good. A node that is out of
// contact may only be restarting, but nothing restarts it once its starter has exited.
class StarterWatch {
 public:
  using OnGone = std::function<void(const std::string& node)>;

  // `cluster` is the cluster's folder. `on_gone` is called from the loop, or from node_left().
  StarterWatch(Loop& loop, std::string cluster, OnGone on_gone)
      : loop_(loop), cluster_(std::move(cluster)), on_gone_(std::move(on_gone)) {}

  // Does nothing for a node that has no starter.
  void node_left(const std::string& node);
  void node_returned(const std::string& node) { inputs_.erase(node); }

 private:
  Loop& loop_;
  std::string cluster_;
  OnGone on_gone_;
  // The writing end of each absent node's FIFO, which reports an error when its reader has gone.
  std::map<std::string, FdWatch> inputs_;
};

}  // namespace rankd
