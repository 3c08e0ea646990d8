#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "lib/base/os/deadline.h"
#include "lib/client/cluster_client.h"
#include "lib/model/job/job_record.h"

namespace rankd {

// Keeps up with one job from outside it. When a daemon restarts, it reconnects and goes on from
// where it was, so that no event or output is missed or seen twice.
class JobFollower {
 public:
  using OutputSink = std::function<Result<>(const v1::Output&)>;

  // The client must outlive it.
  JobFollower(ClusterClient& client, JobId job) : client_(client), job_(job) {}

  const JobRecord& record() const { return record_; }

  // Reads the events so far. It does not wait for a cluster that is down.
  Result<> catch_up();
  // These ride out an outage. After the first, record() has the job's spec.
  Result<> await_submission();
  Result<> await_end();
  // Passes on all that a detached job has written or will write, and waits for its end. The result
  // holds only the output that the job did write and that cannot be read.
  Result<v1::JobResult> copy_output(const OutputSink& sink);

 private:
  // How far one node's spool has been read.
  struct Spool {
    uint32_t node = 0;
    uint64_t offset = 0;
    bool finished = false;
    // Why it could not be read to its end.
    std::string failure;
    std::optional<Deadline> outage;
  };

  Result<> read_events(bool follow, const std::function<bool()>& enough);
  Result<> await(const std::function<bool()>& enough);
  // Returns whether the spool had anything new.
  Result<bool> read_spool(Spool& spool, const OutputSink& sink);

  ClusterClient& client_;
  JobId job_;
  JobRecord record_;
};

}  // namespace rankd
