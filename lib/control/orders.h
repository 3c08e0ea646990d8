// Turns a planned job into the messages for its nodes.
#pragma once

#include <cstdint>

#include "lib/control/job.h"
#include "lib/control/node_table.h"

namespace rankd {

// What another job's PMIx server needs to know of this one: a Launch without a share.
wire::Launch describe_for_others(const Job& job);

// Makes each node's Launch. It does the work that all of them share once.
class LaunchMaker {
 public:
  LaunchMaker(const Job& job, NodeTable& nodes);

  wire::Launch launch_for(uint32_t node) const;

 private:
  const v1::Plan& plan_;
  wire::Launch shared_;
  bool nodes_share_cpus_ = false;
};

// For a node: its neighbours in the tree and the terminal. For kTerminal: every node.
wire::Routes routes_for(const Job& job, uint32_t node, NodeTable& nodes);

wire::Order stop_order(const v1::JobEvent::Stopping& stopping);
wire::Order deaths_order(const JobRecord& job);

}  // namespace rankd
