#pragma once

#include <set>
#include <string>
#include <vector>

#include "lib/model/job/job_record.h"

namespace rankd {

// The host and the executable of each rank of a planned job, as a debugger needs them. The job must
// outlive the table.
class ProcessTable {
 public:
  explicit ProcessTable(const JobRecord& job);
  ProcessTable(const ProcessTable&) = delete;

  const JobRecord& job() const { return job_; }
  const std::string& host(Rank rank) const;
  // The path of this host's copy, from which a debugger reads the symbols. A program that this host
  // does not have keeps the name that the user gave.
  const std::string& executable(Rank rank) const { return *executables_[rank.value]; }

 private:
  const JobRecord& job_;
  std::set<std::string> paths_;
  std::vector<const std::string*> executables_;
};

}  // namespace rankd
