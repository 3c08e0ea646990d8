#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/base/core/ids.h"
#include "lib/base/sets/id_set.h"
#include "rankd/v1/status.pb.h"

namespace rankd {

// A node reports at most this many v1::Starvation findings for one job.
inline constexpr uint32_t kMostStarvations = 8;

// What a job's events add up to. The controller, rankrun and rankctl each fold the same events into
// a JobRecord, so they cannot disagree.
class JobRecord {
 public:
  // Where a rank is in the plan.
  struct Place {
    uint32_t node = 0;
    uint32_t local_rank = 0;
  };

  struct LastWords {
    std::string stderr_tail;
    // The traceback from the rank's TORCHELASTIC_ERROR_FILE, or empty.
    std::string exception;
  };

  struct NodeState {
    uint32_t started = 0;
    uint32_t ended = 0;
    bool done = false;
    // These four are fields of v1::JobEvent::NodeProgress.
    std::optional<uint64_t> output_end;
    std::string output_loss;
    bool is_lost = false;
    bool unknown_end = false;
    // The serial of the node's last v1::Starvation.
    uint32_t starvations = 0;
    // The ranks in each v1::Phase, as last reported. Empty before the first report.
    std::vector<RankSet> phases;
  };

  // A record of a job that is planned and will never run.
  static JobRecord dry_run(const v1::JobSpec& spec, const v1::Plan& plan);

  // Adds the job's next event. Events must come in order, each once.
  void apply(const v1::JobEvent& event);

  JobId id() const { return id_; }
  uint64_t event_count() const { return event_count_; }
  v1::JobState state() const;
  const v1::JobSpec& spec() const { return submitted_.spec(); }
  const v1::User& owner() const { return submitted_.owner(); }
  v1::JobSummary summary() const;

  // The plan is empty until there is one.
  bool planned() const { return !places_.empty(); }
  const v1::Plan& plan() const { return plan_; }
  int64_t planned_ns() const { return planned_ns_; }
  uint32_t size() const { return static_cast<uint32_t>(places_.size()); }
  Place place(Rank rank) const { return places_[rank.value]; }
  uint32_t app(Rank rank) const;
  const NodeState& node(uint32_t index) const { return nodes_[index]; }

  // 0 until the rank has started.
  uint32_t pid(Rank rank) const { return starts_[rank.value].pid; }
  int64_t start_ns(Rank rank) const { return starts_[rank.value].time_ns; }
  bool has_started(Rank rank) const { return pid(rank) != 0; }
  bool has_ended(Rank rank) const { return ends_[rank.value].outcome() != v1::OUTCOME_NONE; }
  bool all_started() const { return planned() && started_ranks_ == size(); }
  uint32_t ended_ranks() const { return ended_ranks_; }
  bool all_ended_on(uint32_t index) const {
    return std::cmp_equal(node(index).ended, plan_.nodes(static_cast<int>(index)).ranks_size());
  }
  bool all_nodes_done() const { return planned() && done_nodes_ == nodes_.size(); }
  bool wireup_began() const { return wireup_began_; }
  // Whether the controller has been asked to send the ranks a signal.
  bool was_signaled() const { return was_signaled_; }

  // The rank's end as its node reported it. Only outcome() knows whether an exit was a missed
  // wire-up.
  const v1::RankEnd& end(Rank rank) const { return ends_[rank.value]; }
  v1::Outcome outcome(Rank rank) const;
  v1::RankStatus status(Rank rank) const;
  // Whether some rank has ended in a way that stops the others.
  bool has_failed() const;
  // Whether a restored store lacks the end of some ranks of this job, or of a job that it spawned.
  bool has_unknown_end() const;

  // The ended jobs that this job's ranks have spawned.
  const std::vector<JobRecord>& spawned() const { return spawned_; }
  // The job to which the rank `cause` belongs: this one, or one that it spawned.
  const JobRecord& job_of(const v1::RankStatus& cause) const;

  // The failed jobs in whose place this job ran, if the record's holder has followed those too.
  const std::vector<JobRecord>& earlier_attempts() const { return earlier_attempts_; }
  void follow(JobRecord failed);

  // What failed ranks have said, by job and rank. Only rankrun's own record has these.
  using LastWordsByRank = std::map<std::pair<JobId, Rank>, LastWords>;
  const LastWordsByRank& last_words() const { return last_words_; }
  // Null if the rank has said nothing.
  const LastWords* last_words_of(const v1::RankStatus& rank) const;
  void add_last_words(JobId job, Rank rank, LastWords words) {
    last_words_[{job, rank}] = std::move(words);
  }

  // The first order to stop decides the job's stop reason. The last order decides the signal and
  // the grace period.
  const std::optional<v1::JobEvent>& first_stop() const { return first_stop_; }
  const v1::JobEvent::Stopping& last_stop() const { return last_stop_; }
  // Where the ranks were when a time limit was reached, if the job has recorded that.
  const std::optional<v1::Stacks>& stacks() const { return stacks_; }
  const std::optional<v1::JobResult>& result() const { return result_; }

 private:
  // Holds what a v1::RankStart does, in half the memory.
  struct Start {
    uint32_t pid = 0;
    uint32_t port = 0;
    int64_t time_ns = 0;
    std::string cpus;
  };

  void apply_plan(const v1::Plan& plan);
  void apply_progress(const v1::JobEvent::NodeProgress& progress);
  void apply_starvation(uint32_t node, const v1::Starvation& starvation);

  JobId id_;
  uint64_t event_count_ = 0;
  v1::JobEvent::Submitted submitted_;
  int64_t submitted_ns_ = 0;
  int64_t planned_ns_ = 0;
  int64_t ended_ns_ = 0;
  std::string waiting_for_;
  v1::Plan plan_;
  std::vector<Place> places_;
  std::vector<Start> starts_;
  std::vector<v1::RankEnd> ends_;
  std::vector<NodeState> nodes_;
  std::vector<JobRecord> spawned_;
  std::vector<JobRecord> earlier_attempts_;
  LastWordsByRank last_words_;
  uint32_t started_ranks_ = 0;
  uint32_t ended_ranks_ = 0;
  size_t done_nodes_ = 0;
  bool wireup_began_ = false;
  bool was_signaled_ = false;
  bool any_failed_ = false;
  bool any_unconnected_exit_ = false;
  std::optional<v1::JobEvent> first_stop_;
  v1::JobEvent::Stopping last_stop_;
  std::optional<v1::Stacks> stacks_;
  std::optional<v1::JobResult> result_;
};

// The ranks in each v1::Phase. Fails unless the report has a readable list for every phase.
Result<std::vector<RankSet>> read_phases(const v1::JobEvent::NodeProgress& progress);

}  // namespace rankd
