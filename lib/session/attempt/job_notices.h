#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "lib/session/attempt/attached_job.h"
#include "lib/session/attempt/attempt_display.h"
#include "lib/session/attempt/run_context.h"

namespace rankd {

// Tells the user what a job waits for, where its ranks are, and what holds it back.
class JobNotices {
 public:
  // What has been said already. A sweep's tasks share one, since they would all say the same.
  struct Told {
    bool of_plan = false;
    bool of_outage = false;
    bool of_starvation = false;
    std::string of_queue;
    uint32_t slow_starts = 0;
  };

  // `is_wait_expected` says whether the job's waiting needs no explanation at the moment.
  JobNotices(const RunContext& context, const AttachedJob& job, Told& told, AttemptDisplay& display,
             std::function<bool()> is_wait_expected);

  // After the job's record has taken the event.
  void handle_event(const v1::JobEvent& event);
  // As AttachedJob::Callbacks::on_contact.
  void handle_contact(const std::string& outage);
  // Says a sentence about this job. For a task, it begins with the task's number.
  void say(const std::string& message) const;
  // What lines about this job begin with, without the colon.
  std::string prefix() const;
  // The lines of --usage for a job that is over. Empty without that option.
  std::string describe_usage() const;

 private:
  const JobRecord& job() const { return attached_.record(); }
  void tell_of_queue();
  void tell_of_plan();
  void tell_of_starvation(uint32_t node, const v1::Starvation& starvation);
  void show_binding(Rank rank, std::string& text) const;
  void show_new_bindings();
  void check_progress();

  const RunContext& context_;
  const AttachedJob& attached_;
  Told& told_;
  AttemptDisplay& display_;
  std::function<bool()> is_wait_expected_;
  uint32_t ranks_shown_ = 0;
  std::unique_ptr<SessionTimer> queue_timer_;
  std::string wait_;
  int64_t wait_since_ns_ = 0;
  std::unique_ptr<SessionTimer> progress_timer_;
};

}  // namespace rankd
