#pragma once

#include <functional>
#include <optional>
#include <string>

#include "lib/model/job/retry_policy.h"
#include "lib/report/last_words.h"
#include "lib/session/attempt/attached_job.h"
#include "lib/session/attempt/job_notices.h"
#include "lib/session/attempt/job_streams.h"
#include "lib/session/attempt/preload_sender.h"
#include "lib/session/attempt/result_receiver.h"
#include "lib/session/attempt/run_context.h"

namespace rankd {

// An attempt that is yet to be made.
struct AttemptPlan {
  // The spec's `attempt` field counts the earlier attempts at the same job or task.
  v1::JobSpec spec;
  // An earlier job of this run has been launched, which shows that the request and the cluster are
  // sound. The attempt then waits out an outage, and goes on without a host that is unavailable.
  bool follows_a_launch = false;
};

// One attempt at a job or at a sweep's task, from its submission to its result. It owns the
// AttachedJob, the streams, the transfers of files in both directions and the notices to the user,
// and decides whether the attempt may be retried. JobSession and SweepSession decide when attempts
// are made, and what their results mean for the run.
//
// Use it only on the loop's thread. It must live until the display has written its output.
class JobAttempt {
 public:
  // State that all attempts of a sweep share. For a single job, each attempt has its own.
  struct Shared {
    Shared(AttemptDisplay& its_display, Notices notices);

    AttemptDisplay& display;
    JobNotices::Told told;
    ResultFolder results;
  };

  struct Callbacks {
    // Gets each event but the last, before any output that follows from the event.
    std::function<void(const v1::JobEvent&)> on_event;
    // Called when the job has ended, or rankrun has stopped waiting for it. The result is the job's
    // own, with any result files that did not come back added as lost output.
    std::function<void(v1::JobResult)> on_over;
    // As in AttachedJob.
    std::function<void(int signal)> on_overdue;
    // Returns true while a wait for cores is expected, so that the user need not be told of it.
    std::function<bool()> is_wait_expected;
    // Optional. Gets each OutputBatch before the display does.
    std::function<void(std::string_view batch)> on_output;
    // Optional. The ranks have been sent the end of their input.
    std::function<void()> on_input_end;
  };

  // `input` is null for a job that reads none.
  JobAttempt(const RunContext& context, Shared& shared, StandardInput* input, AttemptPlan plan,
             Callbacks callbacks);
  JobAttempt(const JobAttempt&) = delete;

  const AttemptPlan& plan() const { return plan_; }
  // `spec` is the plan's, with any changes that are for this attempt alone.
  void submit(v1::JobSpec spec);

  AttachedJob& job() { return job_; }
  const JobRecord& record() const { return job_.record(); }
  JobStreams& streams() { return streams_; }
  const JobNotices& notices() const { return notices_; }
  const ResultReceiver& results() const { return results_; }
  // The lines that end the summary of a failed job. Empty if the ranks have said nothing new.
  std::string describe_last_words() const;

  // Asks the retry policy, unless rankrun has a reason of its own not to retry. `is_blameless` is
  // as in decide_retry().
  RetryDecision judge(const v1::JobResult& result, bool is_blameless) const;
  // The next attempt of that decision, if any.
  std::optional<AttemptPlan> plan_retry(const v1::JobResult& result, bool is_blameless) const;

 private:
  void handle_event(const v1::JobEvent& event);
  void handle_node_done(const v1::JobEvent::NodeProgress& progress);
  void handle_packet(const PacketView& packet);
  void handle_batch(JobId job, std::string_view batch, Task on_written);
  void note_shown(const v1::Output& label, std::string_view data);
  void finish(v1::JobResult result);

  const RunContext& context_;
  AttemptDisplay& display_;
  const AttemptPlan plan_;
  Callbacks callbacks_;
  size_t unwritten_batches_ = 0;
  ShownLast shown_;
  AttachedJob job_;
  JobStreams streams_;
  JobNotices notices_;
  PreloadSender preload_;
  ResultReceiver results_;
};

}  // namespace rankd
