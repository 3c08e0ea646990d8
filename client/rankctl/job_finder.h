// Where rankctl's requests go: to a cluster, or to a rankrun on this host that has none.
#pragma once

#include <cstdint>
#include <vector>

#include "client/rankctl/commands.h"
#include "lib/client/cluster_client.h"

namespace rankd {

Result<ClusterClient> connect_to_cluster(const Arguments& arguments);

enum class Privileges { kKeep, kDrop };

// Connects to whoever has the job. Where the cluster and a local run both have that number, it is
// the cluster's if that job is active, unless --standalone was given.
//
// A local run is its user's own program, and can answer anything. So with kDrop, root becomes that
// user first.
Result<ClusterClient> connect_for_job(const Arguments& arguments, uint64_t job,
                                      Privileges privileges = Privileges::kDrop);

// The cluster's newest jobs up to `limit` with all that are active, and those of the local runs,
// oldest first.
Result<std::vector<v1::JobSummary>> gather_jobs(const Arguments& arguments, bool active_only,
                                                size_t limit = SIZE_MAX);

// The jobs that the arguments name by number or by name, or choose by their filter, each once. A
// name or a filter means the caller's own jobs, unless the filter has a user. It fails if it finds
// none.
Result<std::vector<uint64_t>> select_jobs(const Arguments& arguments, bool active_only);

// The caller's only active job. Fails, listing their numbers, if the caller has several.
Result<uint64_t> find_only_job(const Arguments& arguments);

}  // namespace rankd
