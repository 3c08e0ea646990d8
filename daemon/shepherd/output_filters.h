#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <string>

#include "lib/base/os/fd.h"

namespace rankd {

// Tells which of the processes that the ranks have left behind are filters of their output, such as
// the gzip of `exec > >(gzip >log.gz)`. A filter ends by itself, and killing it would lose output.
//
// A filter is an orphaned process tree that reads a pipe to which none of its own processes writes.
// The pipe must be the reader's standard input, or a named pipe. A daemon, which has a session of
// its own, is not a filter.
class OutputFilters {
 public:
  // A rank's own input is a pipe too, which any child may have inherited.
  void ignore_pipe(const Fd& pipe);
  // For the rank that has a terminal, and so a session of its own.
  void add_session(pid_t leader) { sessions_.insert(leader); }

  // Looks for filters among the shepherd's children. A filter counts as one until it ends, even if
  // it closes its pipe.
  void review();
  // The name of each running filter, by the orphan's pid.
  const std::map<pid_t, std::string>& running() const { return filters_; }

 private:
  using PipeId = std::pair<dev_t, ino_t>;

  std::set<PipeId> ignored_;
  std::set<pid_t> sessions_;
  std::map<pid_t, std::string> filters_;
};

}  // namespace rankd
