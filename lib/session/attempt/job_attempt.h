#pragma once

#include <functional>
#include <string>

#include "lib/session/attempt/attached_job.h"
#include "lib/session/attempt/job_notices.h"
#include "lib/session/attempt/job_streams.h"
#include "lib/session/attempt/preload_sender.h"
#include "lib/session/attempt/result_receiver.h"
#include "lib/session/attempt/run_context.h"

namespace rankd {

// One attempt at a job or at a sweep's task, from its submission to its result: its streams, the
// files that go out and come back, and what its user is told meanwhile. JobSession and SweepSession
// decide which attempts are made, and what their results mean for the run.
class JobAttempt {
 public:
  // What the attempts of a sweep have in common. An attempt at a single job has its own.
  struct Shared {
    explicit Shared(const std::function<void(std::string text)>& write_text);

    JobNotices::Told told;
    ResultFolder results;
  };

  struct Callbacks {
    // Each event but the last, before any output that follows from it.
    std::function<void(const v1::JobEvent&)> on_event;
    // The job has ended, or rankrun has left it. Beside the job's own result, this one has the
    // files that have not come back.
    std::function<void(v1::JobResult)> on_over;
    // As in AttachedJob.
    std::function<void(int signal)> on_overdue;
    std::function<bool()> is_writing;
    JobStreams::Callbacks streams;
    JobNotices::Callbacks notices;
  };

  // `input` is null for a job that reads none.
  JobAttempt(const RunContext& context, Shared& shared, StandardInput* input, Callbacks callbacks);
  JobAttempt(const JobAttempt&) = delete;

  void submit(v1::JobSpec spec);

  AttachedJob& job() { return job_; }
  const JobRecord& record() const { return job_.record(); }
  JobStreams& streams() { return streams_; }
  const JobNotices& notices() const { return notices_; }
  const ResultReceiver& results() const { return results_; }

  // Whether the attempt has run and failed, and nobody has asked for its end.
  bool may_be_retried(const v1::JobResult& result) const;
  // Turns this attempt's spec into the next one's, which keeps away from the hosts that were lost.
  v1::JobSpec next_attempt(v1::JobSpec spec) const;

 private:
  void take_event(const v1::JobEvent& event);
  void take_packet(const PacketView& packet);
  void finish(v1::JobResult result);

  const RunContext& context_;
  Callbacks callbacks_;
  AttachedJob job_;
  JobStreams streams_;
  JobNotices notices_;
  PreloadSender preload_;
  ResultReceiver results_;
};

}  // namespace rankd
