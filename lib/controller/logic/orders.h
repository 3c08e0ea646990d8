// Turns a planned job into the messages for its nodes.
#pragma once

#include <cstdint>

#include "lib/controller/logic/job.h"
#include "lib/controller/logic/node_table.h"

namespace rankd {

// What another job's PMIx server needs to know of this job: a Launch without any node's part of the
// plan.
wire::Launch describe_for_others(const Job& job);

// The launches of a wide job take more memory than the job itself. So each launch waits for its
// commit as a stub that has only the node's index.
wire::Launch launch_stub(Job& job, uint32_t node, NodeTable& nodes);
// Completes a launch stub, given as a serialized ToNode, by appending the other fields. A protobuf
// parser merges the two, so the fields that are the same for all nodes are serialized only once.
void append_rest_of_launch(const Job& job, uint32_t node, std::string& stub);

// The partial Launch from which a node prepares a job, before `plan` has been committed.
wire::Launch launch_preview(const Job& job, const v1::Plan& plan, uint32_t node);

// A node sends packets only to its neighbours in the job's tree and to the launcher.
wire::Routes routes_for(const Job& job, uint32_t node, NodeTable& nodes);
// The launcher sends packets to every node.
wire::Routes routes_for_launcher(const Job& job, NodeTable& nodes);

wire::Order stop_order(const v1::JobEvent::Stopping& stopping);
// Every rank of the job must have ended.
wire::Order finish_order(const JobRecord& job);
wire::Order deaths_order(const RankSet& dead);
wire::Order lost_nodes_order(const NodeSet& lost);

}  // namespace rankd
