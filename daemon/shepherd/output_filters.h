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
// A filter is an orphan in which some process reads a pipe that none of its own processes writes
// to. That pipe must be its input or have a name. A daemon, which has a session of its own, is
// none.
class OutputFilters {
 public:
  // A rank's own input is a pipe too, which any child may have inherited.
  void ignore_pipe(const Fd& pipe);
  // For the rank that has a terminal, and so a session of its own.
  void add_session(pid_t leader) { sessions_.insert(leader); }

  // Looks at the shepherd's children. A filter stays one until it ends, whatever it closes.
  void review();
  // The name of each, by the orphan's pid.
  const std::map<pid_t, std::string>& running() const { return filters_; }

 private:
  using PipeId = std::pair<dev_t, ino_t>;

  std::set<PipeId> ignored_;
  std::set<pid_t> sessions_;
  std::map<pid_t, std::string> filters_;
};

}  // namespace rankd
