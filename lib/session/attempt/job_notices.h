#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "lib/session/attempt/attached_job.h"
#include "lib/session/attempt/attempt_display.h"
#include "lib/session/attempt/run_context.h"

namespace rankd {

// Writes rankrun's messages about one job: what it waits for, where its ranks are, and what slows
// it down. Use it only on the loop's thread.
class JobNotices {
 public:
  // Which messages have been written already. A sweep's tasks share one object, so that they do not
  // all repeat the same message.
  struct Told {
    bool of_plan = false;
    bool of_outage = false;
    bool of_starvation = false;
    std::string of_queue;
    uint32_t slow_starts = 0;
    uint32_t hosts_with_leftovers = 0;
  };

  // `is_wait_expected` returns true while a wait for cores needs no message.
  JobNotices(const RunContext& context, const AttachedJob& job, Told& told, AttemptDisplay& display,
             std::function<bool()> is_wait_expected);

  // Call this after the event has been applied to the job's record.
  void handle_event(const v1::JobEvent& event);
  // As AttachedJob::Callbacks::on_contact.
  void handle_contact(const std::string& outage);
  // Says a sentence about this job. For a task, it begins with the task's number.
  void say(const std::string& message) const;
  // The prefix of lines about this job, without the colon.
  std::string prefix() const;
  // The lines of --usage for a job that is over. Empty without that option.
  std::string describe_usage() const;

 private:
  const JobRecord& job() const { return attached_.record(); }
  bool tells_of_trouble() const { return context_.run.notices != Notices::kNone; }
  bool tells_of_all() const { return context_.run.notices == Notices::kAll; }
  void tell_of_queue();
  void tell_of_plan();
  void tell_of_starvation(uint32_t node, const v1::Starvation& starvation);
  void tell_of_leftovers(uint32_t node, const std::string& names);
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
