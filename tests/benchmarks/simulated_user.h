// Does what rankrun does with one job: submits it, folds its events into a record, and attaches
// again after an outage. It then checks every rank's status against the job's script.
#pragma once

#include <cstdint>
#include <string>

#include "lib/model/job/events.h"
#include "lib/model/job/job_record.h"
#include "lib/model/job/refusal.h"
#include "tests/benchmarks/simulated_ranks.h"

namespace rankd {

class SimulatedUser {
 public:
  SimulatedUser(uint64_t client, const v1::User& user, const std::string& script, uint32_t nodes,
                uint32_t ranks_per_node)
      : script_(Script::named(script)), size_(nodes * ranks_per_node) {
    request_.set_client(client);
    *request_.mutable_user() = user;
    v1::SubmitJobRequest& submit = *request_.mutable_request()->mutable_run()->mutable_submit();
    submit.set_idempotency_key(std::to_string(client));
    v1::JobSpec& spec = *submit.mutable_spec();
    spec.add_apps()->add_argv(script);
    spec.mutable_apps(0)->mutable_placement()->set_size(size_);
    spec.mutable_placement()->mutable_layout()->mutable_mapping()->set_ranks_per_node(
        ranks_per_node);
    spec.mutable_ending()->set_keep_going(script_.keep_going);
    // A login shell's 4 KB.
    for (int variable = 0; variable < 50; ++variable) {
      spec.add_environment(fmt::format("VARIABLE_{}={:70}", variable, variable));
    }
  }

  // For each new link.
  wire::FromNode attach() const {
    wire::FromNode message;
    wire::ClientRequest& request = *message.mutable_client_request() = request_;
    request.mutable_request()->mutable_run()->set_offset(job_.event_count());
    return message;
  }

  void take(const wire::Reply& reply) {
    if (reply.has_refusal()) refusal_ = error_of(reply.refusal());
    for (const v1::JobEvent& event : events_of(reply)) {
      if (event.offset() != job_.event_count()) continue;
      job_.apply(event);
      started_ += event.progress().started_size();
    }
  }

  const JobRecord& job() const { return job_; }
  bool all_started() const { return started_ == size_; }
  bool is_done() const { return refusal_ || job_.result(); }

  // Gives the exit code.
  Result<int> check() const {
    if (refusal_) return Failure(*refusal_);
    if (!job_.result()) return fail("the job has not ended");
    const v1::Outcome usual =
        script_.crash_every == 0 || script_.keep_going ? v1::OUTCOME_EXITED : v1::OUTCOME_STOPPED;
    RankSet listed;
    for (const v1::HistogramRow& row : job_.result()->histogram()) {
      const RankSet ranks = RANKD_TRY(RankSet::parse(row.ranks()));
      for (const Rank rank : ranks) {
        const v1::RankStatus status = job_.status(rank);
        const v1::Outcome expected = script_.crashes(rank.value) ? v1::OUTCOME_SIGNALED : usual;
        if (row.outcome() != expected || status.end().outcome() != expected ||
            status.start().pid() != Script::pid_of(rank.value) ||
            status.end().peak_memory_bytes() != Script::memory_of(rank.value)) {
          return fail("a status is wrong: {}", status.ShortDebugString());
        }
      }
      listed |= ranks;
    }
    if (listed.size() != size_) return fail("the result has {} ranks of {}", listed.size(), size_);
    return job_.result()->exit_code();
  }

 private:
  Script script_;
  uint32_t size_;
  wire::ClientRequest request_;
  JobRecord job_;
  uint32_t started_ = 0;
  std::optional<Error> refusal_;
};

}  // namespace rankd
