#include "lib/model/job/job_record.h"

#include <algorithm>

#include "lib/base/sets/host_list.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/job/layout.h"

namespace rankd {
namespace {

bool exited_unconnected(const v1::RankEnd& end) {
  return end.outcome() == v1::OUTCOME_EXITED && end.phase() == v1::PHASE_UNCONNECTED;
}

}  // namespace

Result<std::vector<RankSet>> read_phases(const v1::JobEvent::NodeProgress& progress) {
  if (progress.phases_size() < v1::Phase_ARRAYSIZE) return fail("the report lacks some phases");
  std::vector<RankSet> phases;
  for (const std::string& ranks : progress.phases())
    phases.push_back(RANKD_TRY(RankSet::parse(ranks)));
  return phases;
}

JobRecord JobRecord::dry_run(const v1::JobSpec& spec, const v1::Plan& plan) {
  JobRecord record;
  *record.submitted_.mutable_spec() = spec;
  record.apply_plan(plan);
  return record;
}

void JobRecord::apply(const v1::JobEvent& event) {
  ++event_count_;
  switch (event.kind_case()) {
    case v1::JobEvent::kSubmitted:
      id_ = JobId(event.job());
      submitted_ = event.submitted();
      submitted_ns_ = event.time_ns();
      break;
    case v1::JobEvent::kWaiting:
      waiting_for_ = event.waiting().reason();
      break;
    case v1::JobEvent::kPlanned:
      planned_ns_ = event.time_ns();
      apply_plan(event.planned());
      break;
    case v1::JobEvent::kProgress:
      apply_progress(event.progress());
      break;
    case v1::JobEvent::kStopping:
      if (!first_stop_) first_stop_ = event;
      last_stop_ = event.stopping();
      break;
    case v1::JobEvent::kEnded:
      ended_ns_ = event.time_ns();
      result_ = event.ended();
      break;
    case v1::JobEvent::kSpawned:
      spawned_.emplace_back();
      for (const v1::JobEvent& its : event.spawned().events()) spawned_.back().apply(its);
      break;
    case v1::JobEvent::kStacks:
      stacks_ = event.stacks();
      break;
    case v1::JobEvent::kSignaled:
      was_signaled_ = true;
      break;
    case v1::JobEvent::kWarning:
    case v1::JobEvent::KIND_NOT_SET:  // From a newer release.
      break;
  }
}

void JobRecord::follow(JobRecord failed) {
  earlier_attempts_ = std::exchange(failed.earlier_attempts_, {});
  earlier_attempts_.push_back(std::move(failed));
}

void JobRecord::apply_plan(const v1::Plan& plan) {
  plan_ = plan;
  size_t size = 0;
  for (const v1::NodePlan& node : plan.nodes()) size += node.ranks_size();
  places_.resize(size);
  starts_.resize(size);
  ends_.resize(size);
  nodes_.resize(plan.nodes_size());
  Place place;
  for (const v1::NodePlan& node : plan.nodes()) {
    for (const uint32_t rank : node.ranks()) {
      places_.at(rank) = place;
      ++place.local_rank;
    }
    place = {.node = place.node + 1};
  }
}

void JobRecord::apply_progress(const v1::JobEvent::NodeProgress& progress) {
  NodeState& node = nodes_.at(progress.node());
  for (const v1::RankStart& start : progress.started()) {
    starts_.at(start.rank()) = {start.pid(), start.port(), start.time_ns(), start.cpus()};
  }
  for (const v1::RankEnd& end : progress.ended()) {
    ends_.at(end.rank()) = end;
    // A rank whose end is unknown may have succeeded, so it stops nobody.
    any_failed_ |= !progress.unknown_end() && stops_job(end.outcome(), end.code(), spec().ending());
    any_unconnected_exit_ |= never_connected(end);
  }
  node.started += progress.started_size();
  started_ranks_ += progress.started_size();
  node.ended += progress.ended_size();
  ended_ranks_ += progress.ended_size();
  wireup_began_ |= progress.wireup_began();
  if (!progress.phases().empty()) {
    // The controller stores only phases that can be read. An earlier release did not check them.
    if (auto phases = read_phases(progress)) node.phases = *std::move(phases);
  }
  if (progress.has_starvation()) apply_starvation(progress.node(), progress.starvation());
  if (progress.has_output_end()) node.output_end = progress.output_end();
  if (progress.done()) {
    node.done = true;
    node.output_loss = progress.output_loss();
    node.is_lost = progress.node_lost();
    node.unknown_end = progress.unknown_end();
    ++done_nodes_;
  }
}

void JobRecord::apply_starvation(uint32_t node, const v1::Starvation& starvation) {
  nodes_.at(node).starvations = starvation.serial();
  const auto& ranks = plan_.nodes(static_cast<int>(node)).ranks();
  for (int local = 0; local < std::min(ranks.size(), starvation.widened_cpus_size()); ++local)
    starts_.at(ranks[local]).cpus = starvation.widened_cpus(local);
}

v1::JobState JobRecord::state() const {
  if (result_) return v1::JOB_STATE_ENDED;
  if (first_stop_) return v1::JOB_STATE_STOPPING;
  return planned() ? v1::JOB_STATE_RUNNING : v1::JOB_STATE_WAITING;
}

v1::JobSummary JobRecord::summary() const {
  v1::JobSummary summary;
  summary.set_job(id_.value);
  summary.set_state(state());
  summary.set_uid(owner().uid());
  summary.set_user(owner().name());
  if (!spec().apps().empty() && !spec().apps(0).argv().empty()) {
    summary.set_program(spec().apps(0).argv(0));
  }
  summary.set_size(size());
  std::vector<std::string> hosts;
  for (const v1::NodePlan& node : plan_.nodes()) hosts.push_back(node.host());
  summary.set_hosts(compress_host_list(hosts));
  summary.set_submitted_ns(submitted_ns_);
  summary.set_started_ns(planned_ns_);
  summary.set_ended_ns(ended_ns_);
  if (result_) {
    summary.set_exit_code(result_->exit_code());
    summary.set_stop_reason(result_->stop_reason());
    summary.set_unknown_end(result_->unknown_end());
  }
  *summary.mutable_labels() = spec().labels();
  if (state() == v1::JOB_STATE_WAITING) summary.set_waiting_for(waiting_for_);
  summary.set_name(spec().name());
  summary.set_detached(spec().detached());
  return summary;
}

uint32_t JobRecord::app(Rank rank) const { return app_of_rank(plan_.app_sizes(), rank); }

v1::Outcome JobRecord::outcome(Rank rank) const {
  return wireup_began_ && exited_unconnected(end(rank)) ? v1::OUTCOME_MISSED_WIREUP
                                                        : end(rank).outcome();
}

v1::RankStatus JobRecord::status(Rank rank) const {
  const Place where = place(rank);
  const v1::NodePlan& node = plan_.nodes(static_cast<int>(where.node));
  v1::RankStatus status;
  status.set_rank(rank.value);
  status.set_app(app(rank));
  status.set_host(node.host());
  *status.mutable_binding() =
      plan_.bindings(static_cast<int>(node.bindings(static_cast<int>(where.local_rank))));
  if (has_started(rank)) {
    const Start& known = starts_[rank.value];
    v1::RankStart& start = *status.mutable_start();
    start.set_rank(rank.value);
    start.set_pid(known.pid);
    start.set_cpus(known.cpus);
    start.set_port(known.port);
    start.set_time_ns(known.time_ns);
    if (!known.cpus.empty()) status.mutable_binding()->set_cpus(known.cpus);
  }
  if (has_ended(rank)) {
    *status.mutable_end() = end(rank);
    status.mutable_end()->set_outcome(outcome(rank));
  }
  return status;
}

bool JobRecord::has_failed() const {
  return any_failed_ || (wireup_began_ && any_unconnected_exit_);
}

bool JobRecord::has_unknown_end() const {
  if (result_) return result_->unknown_end();
  return std::ranges::any_of(nodes_, &NodeState::unknown_end) ||
         std::ranges::any_of(spawned_, &JobRecord::has_unknown_end);
}

const JobRecord::LastWords* JobRecord::last_words_of(const v1::RankStatus& rank) const {
  const auto found = last_words_.find({job_of(rank).id(), Rank(rank.rank())});
  return found == last_words_.end() ? nullptr : &found->second;
}

const JobRecord& JobRecord::job_of(const v1::RankStatus& cause) const {
  for (const JobRecord& job : spawned_) {
    if (job.id() == JobId(cause.spawned_job())) return job;
  }
  return *this;
}

}  // namespace rankd
