// Finds where to send rankctl's requests: to a cluster, or to a "local run", which is a rankrun on
// this host that uses no cluster.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/rankctl/commands.h"
#include "lib/client/cluster_client.h"

namespace rankd {

Result<ClusterClient> connect_to_cluster(const Arguments& arguments);

enum class Privileges { kKeep, kDrop };

// Connects to the cluster or the local run that has the job. If both have a job with that number,
// the cluster wins if its job is active, unless --standalone was given.
//
// A local run is a program under its user's control, and could answer anything. So with kDrop, root
// switches to that user before connecting.
Result<ClusterClient> connect_for_job(const Arguments& arguments, uint64_t job,
                                      Privileges privileges = Privileges::kDrop);

// Lists the cluster's newest `limit` jobs, all of its active jobs, and the jobs of the local runs,
// oldest first.
Result<std::vector<v1::JobSummary>> gather_jobs(const Arguments& arguments, bool active_only,
                                                size_t limit = SIZE_MAX);

// The jobs that the arguments name by number or by name, or select by their filter, each once. A
// name or a filter matches only the caller's own jobs, unless the filter has a user. Fails if no
// job matches.
Result<std::vector<uint64_t>> select_jobs(const Arguments& arguments, bool active_only);

// The active jobs at this socket, newest first. Unless `sweep` is 0, only that sweep's. A sweep may
// have no job between two tasks, so this looks again for a moment before it returns none.
Result<std::vector<v1::JobSummary>> list_active_jobs(const std::string& address, uint64_t sweep);

// The job or the sweep that `stacks` or `top` is to look at.
struct Inspected {
  uint64_t number = 0;
  bool is_sweep = false;
  // The socket of the cluster or the local run that has it.
  std::string address;
};

// A local run's pid stands for its sweep, if it runs one. A name, or nothing at all, must leave the
// caller exactly one active job or sweep. Root switches users as for Privileges::kDrop.
Result<Inspected> find_inspected(const Arguments& arguments);

}  // namespace rankd
