#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "lib/base/os/fd.h"

namespace rankd {

// Sorts the process trees that the ranks have left behind, and that the shepherd has adopted.
//
// A filter takes a rank's output, as the gzip of `exec > >(gzip >log.gz)` does. It ends by itself,
// and killing it would lose output. A tree is a filter if it is in a rank's session, and reads a
// pipe to which none of its own processes writes. The pipe must be the reader's standard input, or
// a named pipe.
//
// A daemon is meant to outlive the job. It has a session of its own, and none of its processes has
// a rank's stdout or stderr open.
class Orphans {
 public:
  // A rank's own input is a pipe too, which any child may have inherited.
  void add_input(const Fd& stream) { inputs_.insert(id_of(stream)); }
  // Daemons are told apart only if every rank's stdout and stderr have been added.
  void add_output(const Fd& stream) { outputs_.insert(id_of(stream)); }
  // For the rank that has a terminal, and so a session of its own.
  void add_session(pid_t leader) { sessions_.insert(leader); }

  // Looks at the shepherd's children. A filter counts as one until it ends, even if it closes its
  // pipe.
  void review();
  // The name of each running filter, by the orphan's pid.
  const std::map<pid_t, std::string>& filters() const { return filters_; }
  const std::set<pid_t>& daemons() const { return daemons_; }
  bool are_all_daemons() const { return daemons_.size() == count_; }

 private:
  using FileId = std::pair<dev_t, ino_t>;

  static FileId id_of(const Fd& file);

  std::set<FileId> inputs_;
  std::set<FileId> outputs_;
  std::set<pid_t> sessions_;
  size_t count_ = 0;
  std::map<pid_t, std::string> filters_;
  std::set<pid_t> daemons_;
};

// Such as "sleep (pid 71)".
std::string name_process(pid_t pid);

}  // namespace rankd
