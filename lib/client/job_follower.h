#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "lib/base/os/deadline.h"
#include "lib/client/cluster_client.h"
#include "lib/model/job/job_record.h"

namespace rankd {

// Follows one job's events and output for a program that is not the job's launcher, such as
// rankctl. It owns a JobRecord that it keeps up to date. When a daemon restarts, it reconnects and
// resumes, so that no event or output is missed or seen twice. Calls block, and only one thread may
// make them.
class JobFollower {
 public:
  using OutputSink = std::function<Result<>(const v1::Output&)>;

  // The client must outlive the follower. await_end() and copy_output() go on to the next attempt
  // of a detached job that is retried, and give `on_retry` the record of the one that has failed.
  JobFollower(ClusterClient& client, JobId job, std::function<void(const JobRecord&)> on_retry = {})
      : client_(client), job_(job), on_retry_(std::move(on_retry)) {}

  const JobRecord& record() const { return record_; }

  // Reads the events so far. Fails at once if the cluster is down.
  Result<> catch_up();
  // These two wait through an outage of the cluster. After await_submission(), record() has the
  // job's spec.
  Result<> await_submission();
  Result<> await_end();
  // Passes on all that a detached job has written or will write, and waits for the job's end. The
  // returned result has only `lost_output`: output that the job wrote but that could not be read.
  Result<v1::JobResult> copy_output(const OutputSink& sink);

 private:
  // How far one node's spool has been read.
  struct Spool {
    uint32_t node = 0;
    uint64_t offset = 0;
    bool finished = false;
    // Why the spool could not be read to its end.
    std::string failure;
    std::optional<Deadline> outage;
  };

  Result<> read_events(bool follow, const std::function<bool()>& enough);
  Result<> await(const std::function<bool()>& enough);
  Result<> await_attempt_end();
  // Returns false if the attempt that has ended was the last.
  bool turn_to_next_attempt();
  Result<v1::JobResult> copy_attempt_output(const OutputSink& sink);
  // Returns whether the spool had anything new.
  Result<bool> read_spool(Spool& spool, const OutputSink& sink);

  ClusterClient& client_;
  JobId job_;
  std::function<void(const JobRecord&)> on_retry_;
  JobRecord record_;
};

}  // namespace rankd
