#include "lib/controller/logic/job_queue.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "lib/base/core/text.h"
#include "lib/controller/logic/nesting.h"
#include "lib/controller/logic/orders.h"
#include "lib/model/job/peer_versions.h"
#include "lib/model/job/retry_policy.h"

namespace rankd {
namespace {

constexpr size_t kMostWaitingJobsPerUser = 100'000;
constexpr size_t kAlwaysTried = 8;

}  // namespace

JobQueue::JobQueue(NodeTable& nodes, Ledger& ledger, Deadlines& deadlines, Allocations& allocations,
                   JobTable& jobs, Quotas& quotas, Actions& actions, const int64_t& now_ns,
                   const ControllerSettings& settings)
    : nodes_(nodes),
      ledger_(ledger),
      deadlines_(deadlines),
      jobs_(jobs),
      quotas_(quotas),
      actions_(actions),
      now_ns_(now_ns),
      standalone_(settings.standalone),
      planner_(nodes, ledger, allocations, jobs, quotas, settings,
               [this](JobId job, const std::string& node) {
                 const auto entry = queue_.find(job);
                 return entry != queue_.end() && entry->second.failed_on.contains(node);
               }) {}

Result<v1::Plan> JobQueue::plan(const wire::JobHeader& header, const v1::JobSpec& spec,
                                const v1::User* owner) {
  // What has come free is offered to the waiting jobs first.
  if (retries_.is_wanted()) retry();
  return planner_.plan(header, spec, owner);
}

bool JobQueue::may_wait(const wire::JobHeader& header, const v1::JobSpec& spec) {
  return (header.parent() == 0 || runs_within_parent(header, spec)) &&
         spec.placement().if_busy() != v1::IF_BUSY_FAIL;
}

Result<> JobQueue::check_room(const v1::User& user) {
  RANKD_TRY(quotas_.check_wait(user));
  if (waiting_.count_of(user.uid()) < kMostWaitingJobsPerUser) return {};
  return fail_as(ErrorKind::kBusy, "you already have {} jobs waiting", kMostWaitingJobsPerUser);
}

Result<> JobQueue::hold(const Job& job, const v1::Plan& plan) {
  if (needs_current_daemons(job.record.spec())) {
    for (const v1::NodePlan& node_plan : plan.nodes())
      RANKD_TRY(check_is_current(nodes_.at(node_plan.host()).stored.description()));
  }
  return ledger_.hold(job.header, job.record.spec(), plan);
}

void JobQueue::admit(Job& job, Result<v1::Plan> planned) {
  Entry& entry = queue_[job.id()];
  if (const Result<> held = planned ? hold(job, *planned) : Result<>(); !held) {
    planned = Failure(held.error());
  }
  if (planned) {
    claim(job, entry, *std::move(planned));
    return;
  }
  if (!is_busy(planned) || !may_wait(job.header, job.record.spec())) {
    remove(job.id());
    jobs_.stop(job, {.reason = v1::STOP_REASON_RUNTIME_ERROR, .message = planned.error().message});
    return;
  }
  enqueue(job);
  if (planned.error().kind == ErrorKind::kOverLimit) {
    note_wait(job, planned.error().message, WaitsFor::kLimit);
    return;
  }
  note_wait(job, planned.error().message, WaitsFor::kCores);
  if (runs_within_parent(job.header, job.record.spec())) return;
  if (!entry.wanted) {
    entry.wanted.emplace();
    const v1::Plan idle = planner_.plan_idle(job.header, job.record.spec()).value_or(v1::Plan());
    for (const v1::NodePlan& node_plan : idle.nodes()) entry.wanted->insert(node_plan.host());
  }
  planner_.add_waiter(job, *entry.wanted);
}

void JobQueue::restore(const Job& job) {
  if (job.record.planned()) {
    quotas_.count_running(job, job.record.plan());
    begin_holdover(job, job.record.plan());
    return;
  }
  queue_[job.id()];
  enqueue(job);
}

void JobQueue::reconsider(uint64_t allocation) {
  for (auto& [id, entry] : queue_) {
    const Job* job = jobs_.find(id);
    if (job == nullptr || job->ended() || job->header.allocation() != allocation) continue;
    entry.wanted.reset();
    give_up_claims(id, entry);
    enqueue(*job);
  }
  retry();
}

void JobQueue::apply_new_limits() {
  for (const auto& [id, job] : jobs_.all()) {
    if (job.ended()) continue;
    if (waiting_.contains(id)) {
      waiting_.remove(id);
      enqueue(job);
    } else if (job.record.planned()) {
      quotas_.count_running(job, job.record.plan());
    } else if (is_claiming(id)) {
      quotas_.count_running(job, *queue_.at(id).plan);
    }
  }
  retry();
}

void JobQueue::enqueue(const Job& job) {
  if (waiting_.contains(job.id())) return;
  const v1::JobSpec& spec = job.record.spec();
  const bool needs_free_core = job.header.parent() == 0 && may_wait(job.header, spec) &&
                               spec.placement().if_busy() != v1::IF_BUSY_SHARE;
  quotas_.count_waiting(job);
  waiting_.add(job.id(), job.header.uid(), {needs_free_core, job.header.allocation()},
               fmt::format("{} {} {} {} {} {} {}", job.header.origin(), job.header.parent(),
                           job.header.uid(), job.header.allowed_hosts(),
                           fmt::join(queue_.at(job.id()).failed_on, ","),
                           quotas_.key_of(job.record.owner()), placement_key(spec)));
}

void JobQueue::remove(JobId id) {
  queue_.erase(id);
  waiting_.remove(id);
  quotas_.forget(id);
}

// Jobs of one kind wait for the same thing, and only the first is tried.
void JobQueue::note_wait(Job& job, const std::string& reason, WaitsFor cause) {
  const std::optional<WaitsFor> before = std::exchange(queue_.at(job.id()).waits_for, cause);
  const bool is_new_kind = before.value_or(WaitsFor::kCores) != cause;
  jobs_.note_waiting(job, reason, is_new_kind);
  if (!is_new_kind || (!before && job.id() != *waiting_.alike(job.id()).begin())) return;
  for (const JobId id : waiting_.alike(job.id())) {
    Job* other = jobs_.find(id);
    if (other == nullptr || other->ended()) continue;
    if (std::exchange(queue_.at(id).waits_for, cause) != cause)
      jobs_.note_waiting(*other, reason, true);
  }
}

void JobQueue::retry_soon() {
  retries_.want();
  if (!queue_.empty()) deadlines_.set({DeadlineId::Kind::kQueueRetry}, retries_.due_ns());
}

void JobQueue::retry() {
  deadlines_.cancel({DeadlineId::Kind::kQueueRetry});
  retries_.done(now_ns_, nodes_.all().size());
  for (const JobId id : jobs_.drain_ends()) {
    if (const auto entry = queue_.find(id); entry != queue_.end())
      give_up_claims(id, entry->second);
    remove(id);
  }
  planner_.clear_waiters();
  for (const WaitingJobs::Line line : waiting_.lines()) {
    size_t passed = 0;
    for (JobId id; (id = waiting_.next_first_of_a_kind(line, id)) != JobId();) {
      Job& job = *jobs_.find(id);
      // A few are tried in any case, so that their users hear what they wait for.
      if (line.needs_free_core && passed >= kAlwaysTried && !planner_.has_free_core(job.header))
        break;
      try_again(job, queue_.at(id));
      if (waiting_.contains(id)) ++passed;
    }
  }
}

void JobQueue::try_again(Job& job, Entry& entry) {
  Result<v1::Plan> planned = planner_.plan(job.header, job.record.spec(), &job.record.owner());
  if (!planned && !is_busy(planned) && !entry.failure.empty()) {
    admit(job, fail("{}", entry.failure));
    return;
  }
  // Nobody brings back a node of a cluster that was started for one job.
  if (!planned && !is_busy(planned) && !standalone_ && job.header.parent() == 0 &&
      may_wait(job.header, job.record.spec())) {
    if (const std::string missing = planner_.missing_nodes(job); !missing.empty()) {
      entry.wanted.reset();
      note_wait(job, missing, WaitsFor::kNodes);
      return;
    }
  }
  admit(job, std::move(planned));
}

void JobQueue::claim(Job& job, Entry& entry, v1::Plan plan) {
  waiting_.remove(job.id());
  quotas_.count_running(job, plan);
  const bool has_inherited =
      ledger_.end_holdover(ledger_.find_inheritance(job.header, job.record.spec()));
  begin_holdover(job, plan);
  // The earlier attempt may have kept more than this one takes.
  if (has_inherited) retry_soon();
  entry.attempt = ++last_attempt_;
  for (int index = 0; index < plan.nodes_size(); ++index) {
    const Node& node = nodes_.at(plan.nodes(index).host());
    const wire::NodeDescription& description = node.stored.description();
    ClaimRequest request{job.id(), entry.attempt};
    if (description.takes_claims()) request.resources = ledger_.on(node).jobs.at(job.id()).held;
    if (description.prepares_jobs()) request.preview = launch_preview(job, plan, index);
    if (!node.link || (request.resources.empty() && !request.preview)) continue;
    entry.unanswered.insert(node.name());
    *actions_.send_now(*node.link).mutable_claim() = to_wire(request);
  }
  entry.plan = std::move(plan);
  launch_if_ready(job.id());
}

// Spares are whole hosts that count against no limit, so a user with limits cannot keep any.
void JobQueue::begin_holdover(const Job& job, const v1::Plan& plan) {
  if (may_restart(job.record.spec()))
    ledger_.begin_holdover(job.header, plan, !quotas_.apply_to(job.record.owner()));
}

void JobQueue::launch_if_ready(JobId id) {
  const auto found = queue_.find(id);
  if (found == queue_.end() || !found->second.plan || !found->second.unanswered.empty()) return;
  Job& job = *jobs_.find(id);
  if (job.ended()) return;
  if (const uint64_t pause_ms = job.record.spec().restarts().history().pause_ms(); pause_ms > 0) {
    const int64_t due_ns =
        job.record.summary().submitted_ns() + static_cast<int64_t>(pause_ms) * kMillisecond;
    if (due_ns > now_ns_) {
      deadlines_.set({DeadlineId::Kind::kPause, id.value}, due_ns);
      if (job.record.spec().detached()) jobs_.note_waiting(job, "the pause before a retry", false);
      return;
    }
  }
  v1::Plan plan = *std::move(found->second.plan);
  queue_.erase(found);
  jobs_.launch(job, std::move(plan));
}

void JobQueue::handle_answer(const Node& node, const wire::Claimed& answer) {
  const JobId id(answer.job());
  const auto found = queue_.find(id);
  if (found == queue_.end()) return;
  Entry& entry = found->second;
  if (entry.attempt != answer.attempt() || entry.unanswered.erase(node.name()) == 0) return;
  if (!answer.failure().empty()) {
    plan_elsewhere(*jobs_.find(id), entry, node, answer.failure());
  } else if (!answer.granted()) {
    give_up_claims(id, entry);
    enqueue(*jobs_.find(id));
    retry();
  } else {
    launch_if_ready(id);
  }
}

// Only a few nodes are tried. The cause may be the job's own, as with a locked account, and a
// prolog that fails for this job alone would drain every node in turn.
void JobQueue::plan_elsewhere(Job& job, Entry& entry, const Node& node,
                              const std::string& failure) {
  constexpr size_t kMostNodesTried = 8;
  constexpr size_t kLongestFailure = 4096;
  give_up_claims(job.id(), entry);
  entry.failed_on.insert(node.name());
  entry.failure =
      to_valid_utf8(fmt::format("{}: {}", node.name(), failure.substr(0, kLongestFailure)));
  actions_.log.push_back(
      fmt::format("job {} could not start on {}", job.id().value, printable(entry.failure)));
  if (entry.failed_on.size() >= kMostNodesTried) {
    admit(job, fail("{}", entry.failure));
    return;
  }
  enqueue(job);
  entry.wanted.reset();
  retry();
}

void JobQueue::node_gone(const Node& node) {
  for (const JobId id : ledger_.jobs_on(node)) {
    const auto entry = queue_.find(id);
    if (entry == queue_.end()) continue;
    give_up_claims(id, entry->second);
    enqueue(*jobs_.find(id));
  }
}

void JobQueue::give_up_claims(JobId id, Entry& entry) {
  if (!entry.plan) return;
  for (const v1::NodePlan& node_plan : entry.plan->nodes()) {
    const Node& node = nodes_.at(node_plan.host());
    ledger_.release(id, node);
    if (node.link) actions_.give_up_claim(*node.link, id);
  }
  ledger_.end_holdover(id);
  entry.plan.reset();
  entry.unanswered.clear();
}

}  // namespace rankd
