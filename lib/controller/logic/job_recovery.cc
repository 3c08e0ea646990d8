// What becomes of jobs when a node comes back, moves or is given up, and after a restore.
#include <algorithm>

#include "lib/controller/logic/job_table.h"
#include "lib/controller/logic/orders.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/job/tree.h"

namespace rankd {

void JobTable::reconcile(Node& node, const wire::Hello& hello, Changed changed) {
  std::set<JobId> kept;
  std::set<JobId> leftovers;
  for (const wire::Hello::Job& theirs : hello.jobs()) {
    const JobId id(theirs.job());
    if (indexes_.contains({&node, id}) && jobs_.at(id).header.name_space() == theirs.name_space()) {
      kept.insert(id);
      continue;
    }
    leftovers.insert(id);
    wire::JobOrder& order = *actions_.send(*node.link).mutable_order();
    order.set_job(id.value);
    order.mutable_order()->mutable_stop()->set_signal(SIGKILL);
    order.mutable_order()->mutable_stop()->set_discard_output(true);
  }
  ledger_.set_leftovers(node, std::move(leftovers));
  for (const JobId id : ledger_.jobs_on(node)) {
    const auto found = indexes_.find({&node, id});
    if (found == indexes_.end()) continue;
    resume(jobs_.at(id), found->second, kept.contains(id), changed.boot);
  }
  if (!changed.address) return;
  for (auto& [id, job] : jobs_) reroute(job, node);
}

void JobTable::resume(Job& job, uint32_t index, bool node_has_it, bool rebooted) {
  const JobRecord& record = job.record;
  if (job.doubted_nodes.erase(NodeIndex(index))) {
    if (!node_has_it) {
      end_unknown(job, index, rebooted);
      return;
    }
    if (job.doubted_nodes.empty()) actions_.changes.confirmed_jobs.push_back(job.id());
  }
  if (node_has_it) job.resumed_ns = now_ns_;
  // Job folders are not synced, so a reboot may have taken every trace of ranks that had begun.
  const bool may_have_run = rebooted || record.node(index).started + record.node(index).ended > 0;
  if (!node_has_it && (may_have_run || record.first_stop())) {
    wire::Report report;
    report.mutable_progress()->set_done(true);
    report.mutable_progress()->set_node_lost(may_have_run);
    if (may_have_run) report.set_loss("its node came back with no record of the job");
    report.mutable_progress()->set_output_loss(report.loss());
    advance(job, index, report, now_ns_);
    return;
  }
  wire::JobOrder& order = *order_for(job, index);
  *order.mutable_routes() = routes_for(job, index, nodes_);
  if (!node_has_it) *order.mutable_order()->mutable_launch() = launch_stub(job, index, nodes_);
  // The signals come before the order to stop, so that a rank hears a warning before its end.
  repeat_signals(job, index);
  if (record.first_stop()) {
    *order_for(job, index)->mutable_order() = stop_order(record.last_stop());
  } else if (record.ended_ranks() == record.size()) {
    *order_for(job, index)->mutable_order() = finish_order(record);
  }
  if (!job.announced_deaths.empty() && !record.first_stop() && !record.all_ended_on(index)) {
    *order_for(job, index)->mutable_order() = deaths_order(job.announced_deaths);
  }
  if (!job.announced_lost_nodes.empty() && !record.first_stop()) {
    *order_for(job, index)->mutable_order() = lost_nodes_order(job.announced_lost_nodes);
  }
}

void JobTable::doubt(Job& job) {
  for (uint32_t index = 0; const v1::NodePlan& node_plan : job.record.plan().nodes()) {
    if (!job.record.node(index).done && !nodes_.at(node_plan.host()).link)
      job.doubted_nodes.insert(NodeIndex(index));
    ++index;
  }
}

void JobTable::doubt_running_jobs() {
  for (auto& [id, job] : jobs_) {
    doubt(job);
    if (!job.doubted_nodes.empty()) actions_.changes.doubted_jobs.push_back(id);
  }
}

// A job that had not started when the backup was made may have run since, and must not run twice.
// An attached job's rankrun has seen events that the backup lacks.
void JobTable::stop_for_restore() {
  for (auto& [id, job] : jobs_) {
    if (job.record.all_started() && job.record.spec().detached()) continue;
    stop(job, {.reason = v1::STOP_REASON_RUNTIME_ERROR, .message = kStoppedByRestore});
  }
}

// A node forgets a job once its ranks have ended, and the job's other ranks can then go on. They
// cannot if the node's ranks may instead have died with it, or may never have started.
void JobTable::end_unknown(Job& job, uint32_t index, bool node_lost) {
  const JobRecord& record = job.record;
  if (job.doubted_nodes.empty()) actions_.changes.confirmed_jobs.push_back(job.id());
  job.resumed_ns = now_ns_;
  if (((node_lost && !record.spec().ending().keep_going()) || !record.all_started()) &&
      !record.all_ended_on(index))
    stop(job, {.reason = v1::STOP_REASON_RUNTIME_ERROR, .message = kStoppedByRestore});
  wire::Report report;
  report.mutable_progress()->set_done(true);
  report.mutable_progress()->set_node_lost(node_lost);
  // The backup may have caught the job between its last exit here and the node's last report.
  report.mutable_progress()->set_unknown_end(!record.all_ended_on(index));
  report.set_loss("the restored store lacks its end");
  advance(job, index, report, now_ns_);
}

// Gives a node's new address to the nodes and the launcher that send packets to it.
void JobTable::reroute(Job& job, const Node& moved) {
  if (job.ended()) return;
  const uint32_t node_count = job.record.plan().nodes_size();
  const auto send_routes = [&](uint32_t index) {
    if (wire::JobOrder* order = order_for(job, index)) {
      *order->mutable_routes() = routes_for(job, index, nodes_);
    }
  };
  const std::optional<uint32_t> its_index = index_of(moved, job.id());
  if (job.header.origin() == moved.name()) {
    for (uint32_t index = 0; index < node_count; ++index) send_routes(index);
  } else if (its_index) {
    std::ranges::for_each(tree_neighbours(*its_index, node_count, job.announced_lost_nodes),
                          send_routes);
  }
  if (!its_index) return;
  job.launcher_needs_routes = true;
  want_announcement(job);
}

void JobTable::write_off(Node& node, const std::string& why) {
  for (const JobId id : ledger_.jobs_on(node)) {
    const auto found = indexes_.find({&node, id});
    if (found == indexes_.end()) continue;
    if (jobs_.at(id).doubted_nodes.erase(NodeIndex(found->second))) {
      end_unknown(jobs_.at(id), found->second, true);
      continue;
    }
    wire::Report report;
    report.mutable_progress()->set_done(true);
    report.mutable_progress()->set_node_lost(true);
    report.set_loss(why);
    report.mutable_progress()->set_output_loss(why);
    // The node's ranks count as failed when the node fell silent, which is before other ranks could
    // notice.
    advance(jobs_.at(id), found->second, report,
            std::max(node.last_heard_ns, jobs_.at(id).record.planned_ns()));
  }
}

}  // namespace rankd
