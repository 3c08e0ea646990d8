// Reads an ended job's record, to decide whether and where to run the job again.
#pragma once

#include <string>
#include <vector>

#include "lib/model/job/job_record.h"

namespace rankd {

// Whether the job was cancelled or abandoned, even if it was already being stopped for a failure.
bool was_called_off(const JobRecord& job);

// The hosts on which ranks or their output were lost with a node or a shepherd. For a job that has
// not ended, also the hosts that have not obeyed the order to stop.
std::vector<std::string> find_lost_hosts(const JobRecord& job);

// A signal that told a rank of the job or of its spawned jobs to save its state or to end, or 0.
int find_warning(const JobRecord& job);

// Whether every rank has exited with 0 of its own accord, and no output is missing. An order to
// stop that came later does not change this.
bool has_done_its_work(const JobRecord& job, const v1::JobResult& result);

}  // namespace rankd
