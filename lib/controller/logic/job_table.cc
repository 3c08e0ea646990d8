#include "lib/controller/logic/job_table.h"

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/controller/logic/job_variables.h"
#include "lib/controller/logic/nesting.h"
#include "lib/controller/logic/orders.h"
#include "lib/model/job/attempts.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/job/preparation.h"
#include "lib/model/job/repeated_fields.h"
#include "lib/model/job/tree.h"

namespace rankd {
namespace {

using Progress = v1::JobEvent::NodeProgress;

void note_inner_usage(const JobRecord& inner, Job& parent) {
  const JobRecord& task = parent.record;
  if (!task.spec().has_task() || task.ended_ranks() == task.size()) return;
  for (Rank rank; rank.value < inner.size(); ++rank.value) {
    parent.inner_cpu_ns += inner.end(rank).cpu_ns();
    parent.inner_peak_bytes =
        std::max(parent.inner_peak_bytes, inner.end(rank).peak_memory_bytes());
  }
}

void add_inner_usage(const Job& job, Progress& told) {
  if (job.inner_cpu_ns == 0 || told.ended().empty() ||
      job.record.ended_ranks() + told.ended_size() < job.record.size()) {
    return;
  }
  v1::RankEnd& last = *told.mutable_ended()->rbegin();
  last.set_cpu_ns(last.cpu_ns() + job.inner_cpu_ns);
  last.set_peak_memory_bytes(std::max(last.peak_memory_bytes(), job.inner_peak_bytes));
}

// Drops the parts of a report that are already recorded, or that concern another node's ranks.
void keep_new_progress(const JobRecord& record, uint32_t index, Progress& told) {
  RankSet seen;
  const auto is_first_here = [&](Rank rank) {
    if (rank.value >= record.size() || record.place(rank).node != index || seen.contains(rank)) {
      return false;
    }
    seen.insert(rank);
    return true;
  };
  keep_if(*told.mutable_started(), [&](const v1::RankStart& start) {
    const Rank rank(start.rank());
    return start.pid() != 0 && is_first_here(rank) && !record.has_started(rank);
  });
  seen = {};
  keep_if(*told.mutable_ended(), [&](const v1::RankEnd& end) {
    const Rank rank(end.rank());
    return end.outcome() != v1::OUTCOME_NONE && is_first_here(rank) && !record.has_ended(rank);
  });
  // Nobody waits for a missing rank once the job is being stopped.
  told.set_wireup_began(told.wireup_began() && !record.wireup_began() && !record.first_stop());
  if (!told.phases().empty()) {
    const Result<std::vector<RankSet>> phases = read_phases(told);
    if (!phases || *phases == record.node(index).phases) told.clear_phases();
  }
  if (told.starvation().serial() <= record.node(index).starvations) told.clear_starvation();
  if (record.node(index).output_end) {
    told.clear_output_end();
    told.clear_output_loss();
  }
}

bool has_progress(const Progress& progress) {
  return !progress.started().empty() || !progress.ended().empty() || !progress.phases().empty() ||
         progress.wireup_began() || progress.has_starvation() || progress.has_output_end() ||
         progress.done();
}

// Gives an end to each rank that a finished node has not accounted for.
void add_missing_ends(const JobRecord& record, uint32_t index, const std::string& loss,
                      int64_t loss_ns, Progress& progress) {
  const v1::NodePlan& node_plan = record.plan().nodes(static_cast<int>(index));
  if (record.node(index).ended + progress.ended_size() ==
      static_cast<uint32_t>(node_plan.ranks_size())) {
    return;
  }
  RankSet told;
  for (const v1::RankEnd& end : progress.ended()) told.insert(Rank(end.rank()));
  for (const uint32_t rank : node_plan.ranks()) {
    if (record.has_ended(Rank(rank)) || told.contains(Rank(rank))) continue;
    v1::RankEnd& end = *progress.add_ended();
    end.set_rank(rank);
    end.set_outcome(loss.empty() && record.first_stop() ? v1::OUTCOME_STOPPED : v1::OUTCOME_LOST);
    end.set_detail(loss);
    end.set_time_ns(loss_ns);
  }
}

}  // namespace

Result<Job*> JobTable::restore(StoredJob stored) {
  const JobId id(stored.header.job());
  const bool is_doubted = stored.is_doubted;
  Job& job = jobs_[id] = Job(std::move(stored));
  if (!job.header.key().empty()) keys_[{job.header.uid(), job.header.key()}] = id;
  if (job.record.planned()) start_time_limit(job);
  if (job.is_spawned()) root_of(job).children.insert(id);
  RANKD_TRY(ledger_.hold(job.header, job.record.spec(), job.record.plan()));
  index_nodes(job);
  if (is_doubted) doubt(job);
  if (job.record.spec().ending().keep_going()) {
    // Each node is told of these deaths when it connects.
    for (Rank rank; rank.value < job.record.size(); ++rank.value) {
      if (is_death(job.record.outcome(rank)) &&
          !job.record.node(job.record.place(rank).node).unknown_end)
        job.announced_deaths.insert(rank);
    }
  }
  for (uint32_t node = 0; std::cmp_less(node, job.record.plan().nodes_size()); ++node) {
    if (job.record.node(node).done) job.idle_nodes.insert(NodeIndex(node));
  }
  if (job.record.ended_ranks() < job.record.size()) {
    job.lost_nodes = job.idle_nodes;
    if (job.record.wireup_began()) job.announced_lost_nodes = job.lost_nodes;
  }
  return &job;
}

Job& JobTable::create(const wire::JobHeader& header, const v1::JobSpec& spec,
                      const v1::User& owner) {
  Job& job = jobs_[JobId(header.job())];
  job.header = header;
  if (!header.key().empty()) keys_[{header.uid(), header.key()}] = job.id();
  if (job.is_spawned()) root_of(job).children.insert(job.id());
  actions_.changes.new_jobs.push_back(header);
  v1::JobEvent event;
  *event.mutable_submitted()->mutable_spec() = spec;
  *event.mutable_submitted()->mutable_owner() = owner;
  append(job, std::move(event));
  return job;
}

void JobTable::withdraw(JobId id) {
  for (const v1::NodePlan& node_plan : jobs_.at(id).record.plan().nodes()) {
    const Node& node = nodes_.at(node_plan.host());
    leave_node(id, node);
    if (node.link) actions_.give_up_claim(*node.link, id);
  }
  ledger_.end_holdover(id);
  erase(id);
  questions_.job_done({id});
  ends_.push_back(id);
  freed_ = Freed::kWholeJob;
}

void JobTable::erase(JobId id) {
  if (const auto entry = jobs_.extract(id))
    keys_.erase({entry.mapped().header.uid(), entry.mapped().header.key()});
  using enum DeadlineId::Kind;
  for (const DeadlineId::Kind kind :
       {kTimeLimit, kLauncherReturn, kIdleLimit, kAnnouncement, kPause})
    deadlines_.cancel({kind, id.value});
}

std::optional<JobId> JobTable::find_key(uint32_t uid, const std::string& key) const {
  const auto found = keys_.find({uid, key});
  return found == keys_.end() ? std::nullopt : std::optional(found->second);
}

// TimeLimits works out the real time of this deadline, and of the next function's.
void JobTable::start_time_limit(const Job& job) {
  const v1::Ending& ending = job.record.spec().ending();
  if (ending.timeout_ms() > 0 || ending.warn_signal() != 0 || job.header.longest_ms() > 0)
    deadlines_.set_now({DeadlineId::Kind::kTimeLimit, job.id().value});
}

void JobTable::recheck_idleness(const Job& job) {
  if (job.record.spec().ending().idle_timeout_ms() > 0)
    deadlines_.set_now({DeadlineId::Kind::kIdleLimit, root_of(job).id().value});
}

void JobTable::leave_node(JobId id, const Node& node) {
  ledger_.release(id, node);
  indexes_.erase({&node, id});
}

Job* JobTable::find(JobId id) {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : &found->second;
}

std::optional<uint32_t> JobTable::index_of(const Node& node, JobId job) const {
  const auto found = indexes_.find({&node, job});
  return found == indexes_.end() ? std::nullopt : std::optional(found->second);
}

void JobTable::index_nodes(const Job& job) {
  for (uint32_t index = 0; const v1::NodePlan& node_plan : job.record.plan().nodes()) {
    Node& node = nodes_.at(node_plan.host());
    if (job.record.node(index).done) {
      ledger_.release(job.id(), node);
    } else {
      indexes_[{&node, job.id()}] = index;
    }
    ++index;
  }
}

void JobTable::append(Job& job, v1::JobEvent event) {
  enter(job, event);
  tell_watchers(job);
}

void JobTable::enter(Job& job, v1::JobEvent& event) {
  event.set_job(job.id().value);
  event.set_offset(job.events.size());
  event.set_time_ns(now_ns_);
  job.add_event(event);
  actions_.changes.events.push_back(job.events.back());
}

// Sends the job's newest event to its watchers.
void JobTable::tell_watchers(const Job& job) {
  for (const ClientId watcher : job.watchers) {
    wire::Events& events = actions_.events_for(watcher);
    events.set_last(job.ended());
    events.add_events(job.events.back().bytes);
  }
}

void JobTable::note_waiting(Job& job, const std::string& reason, bool is_new_kind) {
  // A long wait must not make a long log.
  constexpr size_t kMostReasons = 16;
  if (job.events.size() > (is_new_kind ? kMostReasons : 1)) return;
  v1::JobEvent event;
  event.mutable_waiting()->set_reason(to_valid_utf8(reason));
  append(job, std::move(event));
}

void JobTable::warn(const Job& job, const std::string& warning) {
  v1::JobEvent event;
  event.set_warning(to_valid_utf8(warning));
  append(root_of(job), std::move(event));
}

void JobTable::note_stacks(Job& job, v1::Stacks stacks) {
  v1::JobEvent event;
  *event.mutable_stacks() = std::move(stacks);
  append(job, std::move(event));
}

wire::JobOrder* JobTable::order_for(const Job& job, uint32_t index) {
  const Node& node = nodes_.at(job.record.plan().nodes(static_cast<int>(index)).host());
  if (!node.link || job.record.node(index).done) return nullptr;
  wire::JobOrder* order = actions_.send(*node.link).mutable_order();
  order->set_job(job.id().value);
  return order;
}

void JobTable::order_all(const Job& job, const wire::Order& order) {
  for (int index = 0; index < job.record.plan().nodes_size(); ++index) {
    if (wire::JobOrder* message = order_for(job, index)) *message->mutable_order() = order;
  }
}

void JobTable::launch(Job& job, v1::Plan plan) {
  v1::JobEvent event;
  *event.mutable_planned() = std::move(plan);
  enter(job, event);
  start_time_limit(job);
  index_nodes(job);
  route_launcher(job);
  for (int index = 0; index < job.record.plan().nodes_size(); ++index) {
    wire::JobOrder* order = order_for(job, index);
    if (order == nullptr) continue;
    *order->mutable_order()->mutable_launch() = launch_stub(job, index, nodes_);
    *order->mutable_routes() = routes_for(job, index, nodes_);
    repeat_signals(job, index);
  }
  // The launcher hears of the plan last, so that its input finds the shepherds already there.
  tell_watchers(job);
  // A request to spawn can be on its way when the ranks that made it are suspended.
  const std::optional<int> suspension = root_of(job).signals.suspended_by();
  if (suspension && !job.signals.suspended_by()) signal(job, *suspension);
}

void JobTable::route_launcher(const Job& job) {
  if (job.ended()) return;
  const std::optional<ClientId>& launcher = root_of(job).launcher;
  if (!launcher || !job.record.planned()) return;
  wire::ClientReply& message = *actions_.send(launcher->link).mutable_client_reply();
  message.set_client(launcher->serial);
  message.set_job(job.id().value);
  *message.mutable_routes() = routes_for_launcher(job, nodes_);
  for (const JobId child : job.children) route_launcher(jobs_.at(child));
}

void JobTable::signal(Job& job, int number, const std::string& key) {
  v1::JobEvent event;
  event.mutable_signaled()->set_signal(number);
  event.mutable_signaled()->set_idempotency_key(key);
  append(job, std::move(event));
  order_all(job, job.signals.newest_order());
  for (const JobId child : job.children) signal(jobs_.at(child), number);
}

void JobTable::repeat_signals(const Job& job, uint32_t index) {
  if (job.signals.count() == 0) return;
  if (wire::JobOrder* order = order_for(job, index))
    *order->mutable_order() = job.signals.catch_up_order();
}

void JobTable::stop(Job& job, const StopOrder& order) {
  if (job.ended()) return;
  v1::JobEvent event;
  v1::JobEvent::Stopping& stopping = *event.mutable_stopping();
  if (job.record.first_stop() && (!order.force || job.record.last_stop().discard_output())) {
    // The order in force stays, but a cancellation must still prevent the next attempt.
    if (order.reason == v1::STOP_REASON_CANCELLED && job.record.spec().has_restarts() &&
        !was_called_off(job.record)) {
      stopping = job.record.last_stop();
      stopping.set_reason(order.reason);
      append(job, std::move(event));
    }
    return;
  }
  stopping.set_reason(order.reason);
  stopping.set_signal(order.signal);
  if (!order.force) stopping.set_grace_ms(grace_ms(job.record.spec().ending()));
  stopping.set_message(to_valid_utf8(order.message));
  stopping.set_discard_output(order.force);
  stopping.set_idle(order.idle);
  append(job, std::move(event));
  if (!job.record.planned()) {
    end(job);
    return;
  }
  order_all(job, stop_order(job.record.last_stop()));
  for (const JobId child : std::set(job.children)) stop(jobs_.at(child), order);
  if (job.is_spawned()) stop(root_of(job), order);
}

void JobTable::end_if_done(Job& job) {
  if (!job.ended() && job.record.all_nodes_done() && job.children.empty()) end(job);
}

void JobTable::end(Job& job) {
  v1::JobEvent event;
  *event.mutable_ended() = aggregate(job.record);
  if (on_ending_) on_ending_(job, *event.mutable_ended());
  append(job, std::move(event));
  job.watchers.clear();
  if (v1::JobEvent submitted = job.events.front().unpack(); erase_variables(submitted))
    job.events.front() = PackedEvent(submitted);
  questions_.job_done({job.id()});
  ends_.push_back(job.id());
  freed_ = Freed::kWholeJob;
  actions_.changes.ended_jobs.push_back(job.summary());
  if (Job* parent = find(JobId(job.header.parent()));
      parent != nullptr && runs_within_parent(job.header, job.record.spec())) {
    note_inner_usage(job.record, *parent);
  }
  if (!job.is_spawned()) return;

  v1::JobEvent spawned;
  auto& events = *spawned.mutable_spawned()->mutable_events();
  for (const PackedEvent& packed : job.events) events.Add(packed.unpack());
  Job& root = root_of(job);
  append(root, std::move(spawned));
  root.children.erase(job.id());
  recheck_idleness(root);
  end_if_done(root);
}

void JobTable::handle_report(Node& node, wire::JobReport& report) {
  const JobId id(report.job());
  const bool done = report.report().progress().done();
  if (ledger_.on(node).leftovers.contains(id)) {
    if (done) {
      ledger_.remove_leftover(node, id);
      freed_ = std::max(freed_, Freed::kOnOneNode);
    }
  } else if (const auto found = indexes_.find({&node, id}); found != indexes_.end()) {
    // Only the controller knows what its store has lost.
    report.mutable_report()->mutable_progress()->clear_unknown_end();
    advance(jobs_.at(id), found->second, *report.mutable_report(), now_ns_);
  }
  if (done) actions_.send(*node.link).set_forget(id.value);
}

void JobTable::advance(Job& job, uint32_t index, wire::Report& report, int64_t loss_ns) {
  const JobRecord& record = job.record;
  Node& node = nodes_.at(record.plan().nodes(static_cast<int>(index)).host());
  if (!report.failure().empty()) {
    stop(job, {.reason = v1::STOP_REASON_RUNTIME_ERROR,
               .message = fmt::format("{}: {}", node.name(), report.failure())});
  }
  Progress& progress = *report.mutable_progress();
  keep_new_progress(record, index, progress);
  if (!has_progress(progress)) return;
  progress.set_node(index);
  if (progress.done()) {
    add_missing_ends(record, index, report.loss(), loss_ns, progress);
    leave_node(job.id(), node);
    if (record.spec().ending().idle_timeout_ms() != 0 &&
        !job.idle_nodes.contains(NodeIndex(index))) {
      job.idle_nodes.insert(NodeIndex(index));
      root_of(job).last_active_ns = now_ns_;
      recheck_idleness(job);
    }
    freed_ = std::max(freed_, Freed::kOnOneNode);
  }
  add_inner_usage(job, progress);
  const bool all_had_ended = record.ended_ranks() == record.size();
  for (const v1::RankEnd& end : progress.ended()) {
    if (record.spec().ending().keep_going() && is_death(end.outcome()) && !progress.unknown_end()) {
      job.unannounced_deaths.emplace_back(end.rank());
    }
  }
  // The event only borrows the progress, which a move would copy out of its arena.
  v1::JobEvent event;
  event.unsafe_arena_set_allocated_progress(&progress);
  enter(job, event);
  event.unsafe_arena_release_progress();
  tell_watchers(job);
  if (progress.done()) questions_.job_done({job.id(), &node});
  if (progress.done() && record.ended_ranks() < record.size())
    job.lost_nodes.insert(NodeIndex(index));

  if (job.is_spawned() && !record.wireup_began() && !record.has_failed() &&
      !progress.unknown_end() &&
      std::ranges::count(progress.ended(), v1::OUTCOME_LOST, &v1::RankEnd::outcome) > 0) {
    // This holds even under keep_going, since the spawning ranks would wait for the lost ones for
    // ever.
    stop(job, {.reason = v1::STOP_REASON_RUNTIME_ERROR,
               .message = fmt::format("spawned ranks on {} were lost before they had connected: {}",
                                      node.name(), report.loss())});
  } else if (record.has_failed()) {
    const bool others_run = !record.all_nodes_done() || job.is_spawned() || !job.children.empty();
    if (others_run) stop(job, {.reason = v1::STOP_REASON_RANK_FAILED});
  } else if (!all_had_ended && record.ended_ranks() == record.size()) {
    const bool nodes_need_each_other =
        (record.wireup_began() || needs_preparation(record.spec())) &&
        record.plan().nodes_size() > 1;
    if (nodes_need_each_other || record.spec().ending().keep_daemons())
      order_all(job, finish_order(record));
  } else if (!job.unannounced_deaths.empty() ||
             (record.wireup_began() && job.lost_nodes != job.announced_lost_nodes)) {
    want_announcement(job);
  }
  end_if_done(job);
}

void JobTable::want_announcement(Job& job) {
  job.announcements.want();
  deadlines_.set({DeadlineId::Kind::kAnnouncement, job.id().value}, job.announcements.due_ns());
}

void JobTable::announce(Job& job) {
  job.announcements.done(now_ns_, job.record.plan().nodes_size());
  if (std::exchange(job.launcher_needs_routes, false)) route_launcher(job);
  announce_deaths(job);
  announce_lost_nodes(job);
}

// Nodes whose own ranks have ended are told too, since they still pass on other nodes' data.
void JobTable::announce_lost_nodes(Job& job) {
  const JobRecord& record = job.record;
  if (job.lost_nodes == job.announced_lost_nodes || !record.wireup_began() || record.first_stop()) {
    return;
  }
  job.announced_lost_nodes = job.lost_nodes;
  const wire::Order order = lost_nodes_order(job.lost_nodes);
  for (int index = 0; index < record.plan().nodes_size(); ++index) {
    wire::JobOrder* message = order_for(job, index);
    if (message == nullptr) continue;
    *message->mutable_order() = order;
    *message->mutable_routes() = routes_for(job, index, nodes_);
  }
}

// Ranks hear of deaths through PMIx, so nobody is told until one has connected.
void JobTable::announce_deaths(Job& job) {
  if (job.unannounced_deaths.empty() || !job.record.wireup_began()) return;
  std::ranges::sort(job.unannounced_deaths);
  RankSet dead;
  for (const Rank rank : std::exchange(job.unannounced_deaths, {})) dead.insert(rank);
  job.announced_deaths |= dead;
  const wire::Order order = deaths_order(dead);
  for (int index = 0; index < job.record.plan().nodes_size(); ++index) {
    if (job.record.all_ended_on(index)) continue;
    if (wire::JobOrder* message = order_for(job, index)) *message->mutable_order() = order;
  }
}

}  // namespace rankd
