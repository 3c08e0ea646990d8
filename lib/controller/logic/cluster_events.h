#pragma once

#include <cstdint>

#include "lib/controller/logic/job_table.h"

namespace rankd {

// Adds an event for each node, allocation and job that the actions change, with its present state.
void add_cluster_events(NodeTable& nodes, const Ledger& ledger, JobTable& jobs, int64_t now_ns,
                        Actions& actions);

}  // namespace rankd
